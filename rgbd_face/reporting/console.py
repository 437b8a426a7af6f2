"""A run's result in words."""

from typing import Any

_PROTOCOLS = {
    "cross_session": "cross-session",
    "frame_split": "frame split",
    "given": "given roles",
}


def result_label(result: dict[str, Any]) -> str:
    """The protocol, with a warning where it flatters."""
    name = str(_PROTOCOLS.get(result["protocol"], result["protocol"])).replace("_", " ")
    return f"{name}, within one recording" if result["within_recording"] else name


def metric_title(key: str) -> str:
    """rank1 -> Rank 1, eer -> EER, tar_at_far_0.01 -> TAR at 1% FAR."""
    if key.startswith("rank"):
        return f"Rank {key.removeprefix('rank')}"
    if key == "eer":
        return "EER"
    true, _, false, share = key.upper().split("_")
    return f"{true} at {float(share) * 100:g}% {false}"


def rate(result: dict[str, Any], key: str) -> str:
    """A rate in percent with its interval, as in 41.0% (35.2 to 46.9)."""
    low, high = result["intervals"][key]
    return f"{result[key]:.1%} ({low * 100:.1f} to {high * 100:.1f})"


def results_of(metrics: dict[str, Any]) -> list[dict[str, Any]]:
    return [metrics, metrics["beside"]] if metrics["beside"] else [metrics]


def summary_lines(metrics: dict[str, Any]) -> list[str]:
    stamp = " on simulated data" if metrics["simulated"] else ""
    stamp += ", validation part" if metrics["part"] == "validation" else ""
    stamp += " with shuffled labels" if metrics["shuffled_labels"] else ""
    lines = []
    for result in results_of(metrics):
        lines.append(
            f"Rank 1{stamp}, {result_label(result)}: {rate(result, 'rank1')}; "
            f"chance {result['chance']:.1%}, {result['n_probes']} probes"
        )
        for key in ("eer", "dir_at_fpir_0.1"):
            if key in result:
                doubt = ", from too small a sample" if key in result["unsupported"] else ""
                lines.append(f"  {metric_title(key)}: {rate(result, key)}{doubt}")
        if result.get("threshold") is not None:
            lines.append(
                f"  At the threshold that enroll would store: TPIR {result['tpir']:.1%}, "
                f"FPIR {result['fpir']:.1%}"
            )
        if "accuracy" in result:
            lines.append(f"  Accuracy on {result['n_pairs']} pairs: {result['accuracy']:.2%}")
        for column, parts in result["breakdown"].items():
            lines += [f"  {column}={name}: {rate(part, 'rank1')}" for name, part in parts.items()]
    if metrics.get("n_left_out"):
        lines.append(f"{metrics['n_left_out']} photos showed no face, and count in no figure.")
    return lines
