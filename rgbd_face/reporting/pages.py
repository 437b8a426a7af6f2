"""Self-contained HTML pages. Every value is escaped, and every picture is inside the file."""

import base64
import io
from functools import cache
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from torch import Tensor

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _data_url(image: "Figure | Tensor") -> str:
    buffer, kind = io.BytesIO(), "png" if isinstance(image, Tensor) else "svg+xml"
    if isinstance(image, Tensor):
        levels = (image * 255).byte() if image.is_floating_point() else image
        Image.fromarray(levels.permute(1, 2, 0).squeeze(2).cpu().numpy()).save(buffer, "png")
    else:
        image.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["url"] = _data_url
    return environment


def render_page(template: str, **values: Any) -> str:
    """Fill a file in templates/. Its `url` filter takes a figure or a (3, H, W) picture."""
    return _templates().get_template(template).render(values)
