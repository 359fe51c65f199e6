"""What a refused import advises, which depends on how the answers were given."""

from typing import NamedTuple


class Remedies(NamedTuple):
    """The advice for each kind of fault."""

    no_image_column: str
    no_label_column: str
    no_such_class: str
    faulty_row: str
    contradiction: str
    reused_name: str
    model_labels: str


FOR_FILES = Remedies(
    no_image_column="name one with --image-column",
    no_label_column="name the label's with --label-column",
    no_such_class="--map OLD=NEW translates a name, and --ignore NAME passes over it",
    faulty_row="--ignore-row passes over a row, by its number or its image",
    contradiction="--overwrite replaces that",
    reused_name="keep a batch's column `round`, or give --current-names",
    model_labels="if a person has checked every label in it, --checked says so",
)
FOR_TEACHING = Remedies(
    no_image_column="rename the images' column to `id`",
    no_label_column="rename the answers' column to `label`",
    no_such_class='give a class of the project, "unknown" or "skip"',
    faulty_row="Correct these answers, or leave them out",
    contradiction="overwrite=True replaces that",
    reused_name="give a DataFrame with the batch's column `round`",
    model_labels="if a person has checked every label in it, checked=True says so",
)
