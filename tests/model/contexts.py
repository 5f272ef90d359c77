import numpy as np


def matrix(model, columns):
    """The visitors' contexts, with their zeros written out."""
    rows = len(next(iter(columns.values())))
    terms = model.encode(columns, rows, with_context=True).context
    return (np.eye(model.design.width)[terms["column"]] * terms["value"][:, :, None]).sum(axis=1)
