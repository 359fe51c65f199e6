"""Markdown tables, printed a row at a time so that a long benchmark shows its progress."""


def heading(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def percent(*rates):
    return " / ".join(f"{100 * rate:.1f}" for rate in rates)


def interval(estimate):
    return f"{100 * estimate.mean:+z.1f} ± {100 * estimate.half_width:.1f}"
