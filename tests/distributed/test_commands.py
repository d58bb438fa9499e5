"""The command line's --scheduler."""

from tests.support.clusters import BRIEF
from tests.support.commands import fitted, run
from tests.support.tables import as_csv, customers, save


def test_fit_and_predict_on_a_cluster(cluster, tmp_path):
    scheduler = ["--scheduler", cluster.scheduler_address]
    rows = customers()
    model = fitted(save(tmp_path, as_csv(rows)), "--target", "label", *BRIEF, *scheduler)
    rows[0][2] = "Oslo"
    later = save(tmp_path, as_csv(rows), "later.csv")
    done = run("predict", model, later, *scheduler)
    assert done == run("predict", model, later)
    assert "Unseen categories in 1 row" in done.err
    assert sum(out[0] == row[-1] for out, row in zip(done.rows[1:], rows, strict=True)) > 100
