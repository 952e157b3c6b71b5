"""Run folders on S3 and GCS: with few rights, through outages, and against rivals."""

import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import toys
from object_stores import DROP, TORN, UNANSWERED, Gate, Gcs, forwarding, gcs_uri, serving
from toy_bundles import NEW, OLD, publish

from ml4ray import InputError, RunError, fit_pipeline
from ml4ray.errors import Cancelled
from ml4ray.runs import folder, layout, lease, outages
from ml4ray.runs.fingerprint import Fingerprint
from ml4ray.runs.journal import RunOptions, open_journal
from ml4ray.runs.kept import KeptStore
from ml4ray.runs.store import Store
from ml4ray.serving.predictions import write_predictions

pytestmark = pytest.mark.alone  # leases and outages go by the clock
FINGERPRINT = Fingerprint({"seed": 0}, {})


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(outages, "FIRST_PAUSE", 0.002)
    monkeypatch.setattr(outages, "LONGEST_PAUSE", 0.05)


@pytest.fixture
def gate(s3, tmp_path, monkeypatch):
    """A gate before S3, for the stores opened from now on. `direct` is its folder without it."""
    server = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
    gate = Gate(forwarding(server))
    gate.uri = f"{s3}/runs/{tmp_path.name}"
    gate.direct = Store(f"{gate.uri}?scheme=http&endpoint_override={server}")
    with serving(gate) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        yield gate


@pytest.fixture
def far_apart(monkeypatch):
    """Runs take each other for processes on other machines, and renew only before they write."""
    monkeypatch.setattr(lease, "_alive", lambda holder: None)
    monkeypatch.setattr(lease, "RENEW_SECONDS", 600)


def let_leases_expire(monkeypatch):
    """Move the clock on by two minutes."""
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 120)


def holds_only(store, names, seed):
    """Whether a folder has this model, its log, and nothing else."""
    log = f"log/{store.read_json('run.json')['id']}/0"
    files = {name for name in store.files() if not name.startswith(log)}
    whole = all(store.read(name) == b"%d" % seed for name in names)
    return whole and files == {"run.json", "question.json", *names}


def test_a_role_that_is_limited_to_the_runs_prefix_publishes(gate, tmp_path):
    prefix = gate.uri.removeprefix("s3://bucket/") + "/"

    def policy(request):
        key = request.query.get("prefix") or request.path.removeprefix("/bucket/")
        missing = request.method == "HEAD" and not gate.direct.is_file(key.removeprefix(prefix))
        return 403 if missing or not key.startswith(prefix) else None

    gate.fault = policy
    publish(gate.uri, OLD, 1)
    assert holds_only(gate.direct, OLD, 1)
    assert {request.method for request in gate.refused} == {"HEAD"}
    Store(gate.uri).download("predictor", tmp_path)
    assert (tmp_path / "models/Old/model.pkl").read_bytes() == b"1"
    with pytest.raises(RunError, match="ACCESS_DENIED"):
        Store("s3://bucket/runs/another").is_file("run.json")


def test_a_folder_on_gcs_is_published_continued_and_replaced(tmp_path):
    with serving(Gcs()) as address:
        store = Store(uri := gcs_uri(address, "bucket/runs/a"))
        first = publish(uri, OLD, 1)
        assert store.names("log") == [first] and holds_only(store, OLD, 1)
        with folder.lock(store, Fingerprint({"seed": 1}, {}), overwrite=False) as locked:
            assert locked.history == [{"kind": "note"}] and lease.is_held(store)
        publish(uri, NEW, 2)
        assert holds_only(store, NEW, 2)
        store.download("predictor", tmp_path)
        assert (tmp_path / "models/New/model.pkl").read_bytes() == b"2"
        with pytest.raises(InputError, match="not an ml4ray run, and holds 'runs'"):
            folder.open_for_writing(gcs_uri(address, "bucket"))
        with pytest.raises(RunError, match=r"^Cannot write .*: NOT_FOUND.*No such bucket\W+$"):
            publish(gcs_uri(address, "none/a"), OLD, 1)


def test_an_outage_of_gcs_is_waited_for():
    gate = Gate(gcs := Gcs())
    gate.fault = lambda request: None if len(gate.refused) == 1 else 503
    with serving(gate) as address:
        Store(gcs_uri(address, "bucket/a")).write("b", b"1")
    assert gcs.objects == {"a/b": b"1"} and gate.refused


def test_a_publication_comes_through_a_failure_of_every_kind_of_request(gate):
    seen, faults = set(), [503, UNANSWERED, 500, DROP]

    def first_of_its_kind(request):
        kind = request.method, request.path, request.query.get("prefix"), *request.query
        if kind not in seen:
            seen.add(kind)
            return faults[len(seen) % len(faults)]
        return None

    gate.fault = first_of_its_kind
    publish(gate.uri, NEW, 2)
    assert holds_only(gate.direct, NEW, 2)
    assert {request.method for request in gate.refused} == {"GET", "HEAD", "PUT", "POST", "DELETE"}
    gate.refused.clear()
    gate.fault = lambda request: TORN if request.method == "GET" and not gate.refused else None
    assert Store(gate.uri).read_json("run.json") == gate.direct.read_json("run.json")


@pytest.mark.parametrize("rival", [False, True])
def test_a_publication_outlasts_its_lease_unless_a_rival_took_the_folder(
    gate, far_apart, monkeypatch, rival
):
    begun, over = threading.Event(), threading.Event()

    def outage(request):
        if request.path.endswith("model.pkl") and request.method == "POST":
            begun.set()
        return 503 if begun.is_set() and not over.is_set() else None

    gate.fault = outage
    monkeypatch.setattr(outages, "LONG_SECONDS", 90)
    with ThreadPoolExecutor(1) as pool:
        publishing = pool.submit(publish, gate.uri, OLD, 1)
        toys.until(lambda: gate.refused)
        let_leases_expire(monkeypatch)
        assert not lease.is_held(gate.direct)
        if rival:
            publish(gate.direct.location, NEW, 2)
        over.set()
        if rival:
            with pytest.raises(RunError, match="Another run took over"):
                publishing.result()
        else:
            publishing.result()
    assert holds_only(gate.direct, *((NEW, 2) if rival else (OLD, 1)))


def test_a_renewal_that_stalled_does_not_bring_back_a_removed_lease(
    tmp_path, far_apart, monkeypatch
):
    store, write = Store(tmp_path), Store.write

    def stalling(self, name, content):
        monkeypatch.setattr(Store, "write", write)
        publish(tmp_path, NEW, 2)  # a rival comes and goes, between the check and the write
        write(self, name, content)

    with folder.lock(store, FINGERPRINT, overwrite=False) as locked:
        let_leases_expire(monkeypatch)
        monkeypatch.setattr(Store, "write", stalling)
        with pytest.raises(RunError, match="took over"):
            locked.store.remove("run.json")
    assert holds_only(store, NEW, 2)


def test_a_late_renewal_waits_for_a_rival_that_saw_the_lease_expired(
    tmp_path, far_apart, monkeypatch
):
    store = Store(tmp_path)
    monkeypatch.setattr(outages, "NOTICE_SECONDS", 0)
    with folder.lock(store, FINGERPRINT, overwrite=False) as locked:
        (own,) = lease.lease_files(store)
        let_leases_expire(monkeypatch)
        store.write_json(
            "lease/0123abcd.json", store.read_json(own) | {"expires": time.time() + 900}
        )
        locked.patience.tell = lambda message: lease._remove(store, own)  # the rival goes on
        with pytest.raises(RunError, match="took over"):
            locked.store.write("late", b"")
    assert not store.is_file("late")


@pytest.mark.parametrize("hanging", [False, True])
def test_a_cancel_ends_the_wait_and_the_lease_goes_once_it_can(gate, hanging, monkeypatch):
    cancel, over = threading.Event(), threading.Event()
    monkeypatch.setattr(outages, "GRACE_SECONDS", 0.05)

    def outage(request):
        cancel.set()
        if hanging:
            over.wait()
        return None if over.is_set() else 503

    try:
        with (
            pytest.raises(Cancelled),
            open_journal(Store(gate.uri), FINGERPRINT, RunOptions(cancel=cancel)) as journal,
        ):
            gate.fault = outage
            with journal.stage("prepare"):
                pass
        assert lease.is_held(gate.direct)
    finally:
        over.set()
    toys.until(lambda: not gate.direct.files(lease.FOLDER))


def test_a_wait_is_told_and_is_not_charged_to_the_time_limit(gate, monkeypatch):
    events = []
    monkeypatch.setattr(outages, "NOTICE_SECONDS", 0.2)
    options = RunOptions(on_event=events.append)
    with open_journal(Store(gate.uri), FINGERPRINT, options) as journal:
        gate.fault = lambda request: None if events else 503
        journal.folder.store.write("a", b"")
    assert journal.origin - options.started > 0.2
    down, back = (event.data["message"] for event in events)
    assert "SLOW_DOWN" in down and down.endswith("Trying again for up to 900 s.")
    assert back.startswith(f"{gate.uri} is back after") and not journal.notes


@pytest.mark.parametrize(("status", "reason"), [(403, "ACCESS_DENIED"), (507, "StorageFull")])
def test_a_lasting_error_is_not_tried_again(gate, status, reason):
    gate.fault = lambda request: status if request.path.endswith("/a") else None
    with (
        pytest.raises(RunError, match=f"^Cannot write {gate.uri}/a: .*{reason}.*$"),
        folder.lock(Store(gate.uri), FINGERPRINT, overwrite=False) as locked,
    ):
        locked.store.write("a", b"")
    assert not locked.patience.waited
    toys.until(lambda: not lease.is_held(gate.direct))


def test_a_missing_bucket_is_named_at_once(s3):
    with pytest.raises(RunError, match=r"NO_SUCH_BUCKET(?!.*Gave up)"):
        publish("s3://none/a", OLD, 1)


def test_a_reader_soon_gives_up_and_says_why(gate, cli, monkeypatch, caplog):
    monkeypatch.setattr(outages, "BRIEF_SECONDS", 0.2)
    gate.fault = lambda request: 503
    message = cli("show", gate.uri, status=1)
    assert message.startswith(f"ml4ray: Cannot read {gate.uri}/") and "503" in message
    assert "Gave up after" in message

    monkeypatch.setattr(outages, "SILENCE_SECONDS", 0.1)
    gate.fault = lambda request: toys.until(lambda: caplog.messages) and None
    assert layout.published(Store(gate.uri)) is None
    assert caplog.messages[0] == f"Still waiting for {gate.uri}."


def test_predictions_outlast_an_outage_and_a_refusal_is_not_passed_over(gate):
    batches, out = [pd.DataFrame({"y": [1, 2]})], f"{gate.uri}/y.csv"
    gate.fault = lambda request: 403 if "uploadId" in request.query else None
    with pytest.raises(RunError, match="ACCESS_DENIED"):
        write_predictions(iter(batches), out)
    assert not gate.direct.files()
    gate.refused.clear()
    gate.fault = lambda request: 503 if request.method == "PUT" and len(gate.refused) < 3 else None
    write_predictions(iter(batches), out)
    assert gate.direct.read("y.csv") == b'"y"\n1\n2\n'


def test_a_search_loses_no_fit_to_an_outage(cluster, gate, monkeypatch):
    monkeypatch.setattr(outages, "NOTICE_SECONDS", 1)
    events = []

    def watch(event):
        """End the run with its search, which spares the suite a final fit."""
        events.append(event)
        if event.kind == "stage" and event.data["name"] == "ag_fit":
            raise Cancelled

    def outage(request):
        """Fail from the first kept model, until the run has said so."""
        begun = gate.refused or f"/{layout.KEPT}/" in request.path
        told = any("Trying again" in event.data.get("message", "") for event in events)
        return 503 if begun and not told else None

    gate.fault = outage
    config = toys.config("tuned_ensemble", "hpo.num_trials=3", "engine.num_bag_folds=2")
    with pytest.raises(Cancelled):
        fit_pipeline(toys.table(), "y", config, gate.uri, on_event=watch)
    trials = [event.data["state"] for event in events if event.kind == "optuna_trial"]
    assert gate.refused and trials == ["complete"] * 3
    logged = toys.logged_fits(gate.uri)
    fits = Counter((fit["stage"], fit["trial"], fit["fold"]) for fit in logged)
    assert {trial for stage, trial, _ in fits if stage == "trial"} >= {0, 1, 2}
    assert set(fits.values()) == {1}
    kept = {fit["detail"]["kept"] for fit in logged if "kept" in fit["detail"]}
    run_id = gate.direct.read_json(layout.FINGERPRINT)["id"]
    assert kept and kept <= KeptStore(gate.direct, f"log/{run_id}/{layout.KEPT}").names()
