"""No benchmark measures while another prepares, and one that fails costs only its own rows."""

from benchmarks import jobs


def counting(folder, name, needs=None):
    if needs:
        jobs.wait_for(folder / needs)
    (folder / name).touch()
    yield None
    yield {"name": name, "prepared": len(list(folder.iterdir()))}


def failing():
    raise RuntimeError("It cannot prepare")


def test_a_wave_is_prepared_before_any_of_it_measures(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "_AT_ONCE", 2)
    planned = [(counting, (tmp_path, *names)) for names in ("a", "ba", "cb")]
    rows = [tuple(row.values()) for row in jobs.run(planned, 600)]
    assert rows == [("a", 2), ("b", 2), ("c", 3)]


def test_a_failed_job_is_named_and_left_out(tmp_path, capsys):
    rows = jobs.run([(failing, ()), (counting, (tmp_path, "a"))], 600)
    assert rows == [{"name": "a", "prepared": 1}]
    assert "No result from failing()" in capsys.readouterr().err


def test_a_job_that_never_gets_ready_is_ended(tmp_path):
    assert jobs.run([(counting, (tmp_path, "a", "missing"))], 0) == []
