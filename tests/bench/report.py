from statistics import median


def spread(values, digits=3):
    low, middle, high = (
        f"{each:.{digits}f}" for each in (min(values), median(values), max(values))
    )
    return f"{middle} ({low} to {high})"


def row(what, found, target="", met=None):
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"  {what:<52} {found:<28} {target:<16} {verdict}".rstrip(), flush=True)
