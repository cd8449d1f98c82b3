"""The words of the dashboard, for a reader who meets them first there."""

from hedgerow.web.dashboard.parts import Element, folded

TERMS = {
    "Tenant": "One stream of questions, with its own experts and its own learning.",
    "Expert": "One of your models, rules or forecasters. Hedgerow combines their answers into one prediction.",
    "Label": "The true answer to a question. It arrives later, and Hedgerow learns from it.",
    "Loss": "The error of a prediction, such as its squared distance from the label. Lower is better.",
    "Weight": "An expert’s share of the say in the next prediction.",
    "Best in hindsight": "The single expert that has done best beside Hedgerow, of those with enough labels. "
    "It need not be the best now.",
    "On trial": "A newcomer, which has little say until labels support it.",
    "In shadow": "An expert that is scored, and has no say.",
    "Regret": "Hedgerow’s total loss minus an expert’s, on the same labels. The largest is shown. "
    "Below 0, Hedgerow is ahead of every expert.",
    "Bound": "A proven ceiling on the regret. It holds for any data at all, so it is usually far above.",
    "Cost of delay": "The loss that would have been avoided had every label come at once.",
}


def glossary() -> Element:
    return folded("What the words mean", TERMS.items())
