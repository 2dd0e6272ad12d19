"""A small project with a day's work in it, for looking at the dashboard."""

from gateway.testing import Say, Tool
from tests.support.repositories import commit_all
from tests.support.scripts import bash

CART = '''\
"""What a customer is about to buy."""

from dataclasses import dataclass, field


@dataclass
class Cart:
    lines: list = field(default_factory=list)
    discount: float = 0.0

    def add(self, product, quantity=1):
        self.lines.append((product, quantity))

    def total(self):
        prices = [round(p.price * n, 2) for p, n in self.lines]
        return sum(prices) * (1 - self.discount)
'''
FIXED = (
    CART.replace("field\n", 'field\nfrom decimal import Decimal\n\nCENT = Decimal("0.01")\n', 1)
    .replace("float = 0.0", "Decimal = Decimal(0)")
    .replace("round(p.price * n, 2)", "p.price * n")
    .replace(
        "        return sum",
        "        # Rounding each line would add its error up.\n        total = sum",
    )
    + "        return total.quantize(CENT)\n"
)
TEST = """\
def test_three_items_are_rounded_once(cart, tea):
    cart.add(tea, 3)
    assert str(cart.total()) == "1.00"
"""
ANSWER = """\
## The cause

`total()` rounded **each line** before adding them up. It now rounds once:

| items | before | after |
|---|--:|--:|
| 3 × 0.335 | 1.02 | 1.00 |

> Stored orders keep their old totals.
"""
PLAN = """\
## Clean the build

1. Remove what is stale:
   ```sh
   rm -rf build/**/tmp/**
   ```
""" + "".join(f"{number}. Check package {number}.\n" for number in range(2, 61))
QUESTIONS = [
    {
        "question": "Which formats should the export have?",
        "header": "Formats",
        "multiSelect": True,
        "options": [
            {"label": "CSV", "description": "Opens in any spreadsheet"},
            {"label": "JSON", "description": "Keeps nested lines"},
        ],
    },
    {
        "question": "When should it run?",
        "header": "When",
        "multiSelect": False,
        "options": [
            {"label": "Nightly", "description": "After the backup"},
            {"label": "On demand", "description": "From the admin page"},
        ],
    },
]
REQUEST = "Why does the checkout test fail?"


def open_shop(gateway, model):
    """Make the workspace the shop, and script the turn that mends it for `REQUEST`."""
    (shop := gateway.root / "shop").mkdir()
    gateway.agent |= {"workspace": str(shop), "permissions": "accept-edits"}
    (shop / "tests").mkdir()
    (shop / "cart.py").write_text(CART)
    (shop / "notes.md").write_text("Prices are in euros.\n")
    commit_all(shop)
    model.script(
        REQUEST,
        bash("grep -n round cart.py", text="I will look at how totals are rounded."),
        Tool("Read", {"file_path": str(shop / "cart.py")}),
        Tool("Write", {"file_path": str(shop / "cart.py"), "content": FIXED}),
        Tool("Write", {"file_path": str(shop / "tests" / "test_cart.py"), "content": TEST}),
        Say(ANSWER),
    )
    return shop
