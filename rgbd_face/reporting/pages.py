"""Self-contained HTML pages. Every value is escaped, and every picture is inside the file."""

import base64
import io
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from torch import Tensor
from torchvision.transforms.functional import to_pil_image


def _data_url(image: Figure | Tensor) -> str:
    buffer = io.BytesIO()
    if isinstance(image, Figure):
        image.savefig(buffer, format="svg", metadata={"Date": None})
    else:
        to_pil_image(image).save(buffer, format="png")
    kind = "svg+xml" if isinstance(image, Figure) else "png"
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def render_page(template: str, **values: Any) -> str:
    """Fill a file in templates/. Its `url` filter takes a figure or a (3, H, W) picture."""
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["url"] = _data_url
    return environment.get_template(template).render(values)
