import shutil

import numpy as np
import pytest
from conftest import CLASSES
from helpers import read_csv
from PIL import Image
from projects import WANTED, embedded_project, play, scene, shown_in, stored, write_answers, write_scenes

import osal
from osal import OsalError
from osal.data import readers
from osal.models.pretrained import Embedder
from osal.project.folder import ProjectFolder
from osal.project.indexing import Indexer


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_from_a_folder_to_predictions_on_the_command_line(osal_command, tiny_timm, tmp_path):
    photos = write_scenes(tmp_path / "photos")
    (photos / "broken.jpg").write_bytes(b"not an image")
    (photos / "clip.mov").write_bytes(b"a video")
    shutil.copy(photos / "day 0/ant-0.png", photos / "day 1/ant-copy.png")
    before = contents(photos)
    arguments = "--data", photos, "--classes", "ant, bee,cat", "--encoder", tiny_timm, "--image-size", 32
    code, output, _ = osal_command("init", "pets", *arguments)
    assert (code, "121 images are ready; 1 are copies" in output, "broken.jpg: it is damaged" in output) == (
        0,
        True,
        True,
    )
    assert "day 1 61" in output and "clip.mov" in output
    for name in ("first.csv", "second.csv"):
        assert osal_command("query", "pets", "--budget", 20, "--out", name)[0] == 0
        write_answers(tmp_path / name, [(row["id"], shown_in(row["id"])) for row in read_csv(tmp_path / name)])
        assert "20 new answers" in osal_command("import", "pets", name)[1]
    assert "Knowns likely left" in osal_command("status", "pets")[1]
    assert "broken.jpg" in osal_command("predict", "pets", "--out", "labels.csv")[1]
    rows = read_csv(tmp_path / "labels.csv")
    assert len(rows) == 121
    assert np.mean([row["label"] == shown_in(row["id"]) for row in rows]) > 0.9
    assert "Labels: emmet" in osal_command("edit", "pets", "--rename", "ant=emmet")[1]
    assert "emmet" in osal_command("export", "pets")[1]
    assert contents(photos) == before


def test_the_encoder_sees_the_whole_frame(project):
    wide = np.zeros((1, 20, 60, 3), np.uint8)
    wide[:, :, :10] = 255
    np.savez(project / "wide.npz", train_images=wide)
    samples = readers.read_all(str(project / "wide.npz"))
    assert ProjectFolder(project).recipe.preprocessor.pixels(samples)[0, :, :, 0].min() == 255


def test_copies_are_asked_about_once_and_near_duplicates_last(project):
    photos = project.parent / "photos"
    frame = np.array(Image.open(photos / "day 0/cat-0.png")).astype(int)
    for index in range(6):
        noise = np.random.default_rng(index).integers(-1, 2, frame.shape) * (index > 0)
        Image.fromarray((frame + noise).clip(0, 255).astype(np.uint8)).save(photos / f"cat-burst{index}.png")
    asked = [row["id"] for budget in (30, 500) for row in play(project, shown_in, budget=budget)]
    is_burst = ["burst" in name or name == "day 0/cat-0.png" for name in asked]
    assert (sum(is_burst[:91]), sum(is_burst)) == (1, 6)
    assert len(asked) == len(set(asked)) == 125
    with pytest.raises(OsalError, match="nothing is left"):
        osal.query(project, project / "more.csv")


def test_moved_removed_and_new_images_lose_no_label(project, monkeypatch):
    photos, answered = project.parent / "photos", [row["id"] for row in play(project, shown_in, budget=30)]
    osal.query(project, project / "out.csv", budget=5)
    embedded, embed = [], Embedder.inputs
    monkeypatch.setattr(Embedder, "inputs", lambda self, samples: embedded.extend(samples.ids) or embed(self, samples))
    (photos / answered[0]).unlink()
    (photos / "day 0").rename(photos / "monday")
    scene(0, np.random.default_rng(9)).save(photos / "ant-new.png")
    late = [(row["id"], shown_in(row["id"])) for row in read_csv(project / "out.csv")]
    assert osal.import_answers(project, write_answers(project / "out.csv", late)).new == 5
    by_person = {row["id"] for row in osal.predict(project).rows if row["source"] == "person"}
    assert by_person == {name.replace("day 0", "monday") for name in [*answered[1:], *dict(late)]}
    assert (embedded, sum(osal.status(project).answers.values())) == (["ant-new.png"], 35)
    assert [row["id"] for row in read_csv(osal.export(project).folder / "absent.csv")] == answered[:1]


def test_another_image_under_an_old_name_does_not_inherit_its_label(project):
    osal.import_answers(project, write_answers(project / "a.csv", [("day 0/ant-0.png", "ant")]))
    scene(5, np.random.default_rng(9)).save(project.parent / "photos/day 0/ant-0.png")
    assert "person" not in {row["source"] for row in osal.predict(project).rows}


def test_a_project_works_on_another_machine(project, tmp_path, monkeypatch):
    play(project, shown_in, budget=30)
    expected = osal.predict(project).rows
    monkeypatch.setenv("OSAL_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(Embedder, "inputs", None)
    moved = shutil.copytree(project, tmp_path / "far/away")
    osal.edit(moved, data=shutil.copytree(project.parent / "photos", tmp_path / "disk", copy_function=shutil.copy))
    assert osal.predict(moved).rows == expected
    shutil.rmtree(tmp_path / "disk")
    assert (osal.predict(moved).rows, osal.status(moved).source) == (expected, None)
    with pytest.raises(OsalError, match="no longer at"):
        osal.label(moved)


def test_labelling_can_start_on_a_random_part(tiny_timm, tmp_path):
    def stop():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        osal.init(tmp_path / "p", write_scenes(tmp_path / "photos"), WANTED, encoder=tiny_timm, created=stop)
    elsewhere = Indexer(ProjectFolder(tmp_path / "p")).steps()
    assert next(elsewhere) == 88
    batch = osal.query(tmp_path / "p", tmp_path / "batch.csv", budget=100)
    assert 25 < len(batch.questions) <= 32
    assert {shown_in(each.id, CLASSES) for each in batch.questions} == set(CLASSES)
    with pytest.raises(OsalError, match="88 images are not embedded"):
        osal.query(tmp_path / "p", tmp_path / "audit.csv", audit=True)
    elsewhere.close()
    assert osal.embed(tmp_path / "p").images == 120


def test_examples_and_labels_at_the_start(project, tiny_timm, tmp_path):
    (tmp_path / "examples/Bea").mkdir(parents=True)
    scene(1, np.random.default_rng(9)).save(tmp_path / "examples/Bea/1.png")
    labels = write_answers(tmp_path / "labels.csv", [("day 0/ant-0.png", "ant")])
    options = {"examples": tmp_path / "examples", "labels": labels, "encoder": tiny_timm, "image_size": 32}
    with pytest.raises(OsalError, match="no class named 'Bea'"):
        osal.init(tmp_path / "new", project.parent / "photos", WANTED, **options)
    (tmp_path / "examples/Bea").rename(tmp_path / "examples/Bee")
    assert osal.init(tmp_path / "new", project.parent / "photos", WANTED, **options).images == 120
    assert stored(tmp_path / "new") == {"examples/Bee/1.png": "bee", "day 0/ant-0.png": "ant"}


def test_classes_are_renamed_and_merged_midway(project):
    answers = [("day 0/ant-0.png", "ant"), ("day 0/bee-0.png", "bee"), ("day 0/cat-0.png", "cat")]
    osal.import_answers(project, write_answers(project / "a.csv", answers))
    with pytest.raises(OsalError, match="two classes named 'cat'"):
        osal.edit(project, add=["eel"], rename={"ant": "CAT"})
    assert osal.edit(project, rename={"ant": "bug"}, merge={"bee": "bug", "cat": "unknown"}) == {
        "bug": 2,
        "unknown": 1,
        "skip": 0,
    }
    assert (
        osal.import_answers(project, write_answers(project / "b.csv", [*answers, ("day 0/bee-2.png", "bee")])).new == 1
    )
    assert osal.edit(project, add=["bee"]) == {"bug": 3, "bee": 0, "unknown": 1, "skip": 0}


def test_a_new_class_reopens_the_unknowns_that_look_like_it(tmp_path):
    project, truth = embedded_project(tmp_path)
    first = [(name, truth[name] if truth[name] in WANTED else "unknown") for name in list(truth)[::15]]
    osal.import_answers(project, write_answers(tmp_path / "first.csv", first))
    osal.edit(project, add="dog")
    osal.import_answers(project, write_answers(tmp_path / "dogs.csv", [("451", "dog"), ("452", "dog")]))

    def answer(name):
        return truth[name] if truth[name] in (*WANTED, "dog") else "unknown"

    again = [truth[row["id"]] for _ in range(2) for row in play(project, answer, budget=30) if row["id"] in dict(first)]
    assert again.count("dog") >= 8
    assert len(again) - again.count("dog") <= 3
    assert osal.import_answers(project, tmp_path / "first.csv").new == 0


def test_an_old_row_does_not_answer_a_question_that_is_asked_again(tmp_path):
    project, _ = embedded_project(tmp_path)
    first = [(str(row), "unknown") for row in range(460, 470)]
    osal.import_answers(project, write_answers(tmp_path / "first.csv", first))
    osal.edit(project, add="dog")
    osal.import_answers(project, write_answers(tmp_path / "dogs.csv", [("451", "dog"), ("452", "dog")]))
    assert {each.id for each in osal.query(project, tmp_path / "again.csv", budget=20).questions} & dict(first).keys()
    done = osal.import_answers(project, write_answers(tmp_path / "grown.csv", [*first, ("451", "dog")]))
    assert (done.new, done.out) == (0, 20)


def test_examples_of_another_width_are_refused(tmp_path):
    project, _ = embedded_project(tmp_path)
    np.savez(tmp_path / "other.npz", train_embeddings=np.ones((1, 9)), train_labels=[0], classes=["ant"])
    with pytest.raises(OsalError, match="width 16, not 9"):
        osal.import_answers(project, tmp_path / "other.npz")
    assert osal.status(project).images == 900


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": "ant,Skip"}, "cannot be a class name"),
        ({"classes": "ant,,bee"}, "1 to 80"),
        ({"data": "nowhere"}, "no data at nowhere"),
        ({"encoder": "convnet"}, "needs a pretrained encoder"),
        ({"rounds": 3}, "no setting 'rounds'"),
    ],
)
def test_a_bad_start_leaves_nothing(options, message, photos, tmp_path):
    with pytest.raises(OsalError, match=message):
        osal.init(tmp_path / "new", **{"data": photos, "classes": WANTED} | options)
    assert not (tmp_path / "new").exists()


def test_a_project_is_no_run_and_is_never_overwritten(project, photos):
    with pytest.raises(OsalError, match="holds a project, not a run"):
        osal.resume(project)
    with pytest.raises(OsalError, match="already holds"):
        osal.init(project, photos, WANTED)
    with pytest.raises(OsalError, match="no label of any class"):
        osal.predict(project)


@pytest.mark.parametrize("methods", [{"strategy": "pal", "learner": "plain"}, {"strategy": "eaoa", "learner": "oe"}])
def test_any_strategy_and_learner_can_serve(methods, project, tiny_timm, tmp_path):
    options = {"encoder": tiny_timm, "image_size": 32, "training.min_steps": 30}
    osal.init(tmp_path / "project", project.parent / "photos", WANTED, **methods, **options)
    for _ in range(2):
        play(tmp_path / "project", shown_in, budget=20)
    assert {row["label"] for row in osal.predict(tmp_path / "project").rows} == {*WANTED, "unknown"}


def test_what_is_kept_of_a_pool_changes_no_result_and_follows_its_images(project, monkeypatch, tmp_path):
    play(project, shown_in, budget=30)
    kept = osal.predict(project).rows
    with monkeypatch.context() as patched:
        patched.setattr("osal.learners.geometry.neighbours", None)
        assert osal.predict(project).rows == kept
        patched.undo()
        patched.setenv("OSAL_CACHE", str(tmp_path / "empty"))
        assert osal.predict(project).rows == kept
    write_scenes(project.parent / "photos/more", 2, seed=9)
    assert len(osal.predict(project).rows) == len(kept) + 12


def test_a_batch_with_spot_checks_is_full_and_asks_nothing_twice(tmp_path, monkeypatch):
    project, truth = embedded_project(tmp_path)
    monkeypatch.setattr("osal.core.batches.RARE", 1)
    asked = [row["id"] for _ in range(3) for row in play(project, lambda name: shown_in(f"{truth[name]}-"))]
    assert len(set(asked)) == len(asked) == 300
