"""The numbers that the GMTL appendix prints."""

import pandas as pd

from mtlbook._files import sources_dir


def paper_tables() -> pd.DataFrame:
    """Tables 1 to 4 of Makino, Geras and Cho (2022): their test accuracies at alpha = 0.

    Returns
    -------
    pandas.DataFrame
        Columns table, data, main, auxiliary, method, accuracy and spread. The spread is the
        number after the ± sign, which the appendix does not define.

    Examples
    --------
    >>> sorted(set(paper_tables().method))
    ['csn', 'nps', 'stn']
    """
    return pd.read_csv(sources_dir() / "data" / "paper" / "gmtl_tables.csv")
