"""Records to a real S3 server, SeaweedFS, on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
from runner import ROOT, line, opdiff
from test_recordings import cases, run_command

pytestmark = pytest.mark.slow

LOOPBACK = "127.0.0.1"
KEY, SECRET = "dummy-key", "dummy-secret"
SERVICES = ("master", "volume", "filer", "s3")


def free_ports(names):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in names]
        return {name: one.getsockname()[1] for name, one in zip(names, listeners, strict=True)}


def listening_hosts(pid):
    """As /proc writes them."""
    own = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            own.add(os.readlink(descriptor))
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = [row.split() for table in tables for row in table.read_text().splitlines()[1:]]
    return {r[1].partition(":")[0] for r in rows if r[3] == "0A" and f"socket:[{r[9]}]" in own}


def server_command(folder, ports):
    installed = subprocess.run([ROOT / "scripts/seaweedfs.sh"], capture_output=True, text=True)
    if installed.returncode == 3:
        pytest.skip(installed.stderr)
    assert installed.returncode == 0, installed.stderr
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = {
        "dir": folder,
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 32,
        "volume.minFreeSpace": "100MiB",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
        **ports,
    }
    return [installed.stdout.strip(), "server", *(f"-{k}={v}" for k, v in flags.items())]


@pytest.fixture
def store(tmp_path, monkeypatch):
    """A client of a server that has the bucket "results". opdiff finds it in the environment."""
    ports = free_ports([f"{name}.port{kind}" for name in SERVICES for kind in ("", ".grpc")])
    folder = tmp_path / "server"
    folder.mkdir()
    command = server_command(folder, ports)

    # With all of this given, the client has no reason to ask any other address.
    endpoint = f"http://{LOOPBACK}:{ports['s3.port']}"
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_", "WEED_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": endpoint,
        "FSSPEC_S3_ENDPOINT_URL": endpoint,
        "HOME": str(folder),
    }.items():
        monkeypatch.setenv(name, value)
    import s3fs

    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 180
        while True:
            with socket.socket() as probe:
                if probe.connect_ex((LOOPBACK, ports["s3.port"])) == 0:
                    break
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        assert listening_hosts(server.pid) == {"0100007F"}
        client = s3fs.S3FileSystem(
            key=KEY, secret=SECRET, endpoint_url=endpoint, use_listings_cache=False
        )
        client.mkdir("results")
        yield client
    finally:
        server.kill()
        server.wait()
        for port in ports.values():
            # Sockets that no flag moves.
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()


def test_record_and_replay(store, tmp_path):
    place = "s3://results/night 1"
    kept, gone, damaged = (line(f"torch.{name}", "f32[5]") for name in ("sin", "cos", "tan"))
    # Large enough to go up in several parts.
    large = line("torch.neg", "f32[16,1000,1000]")

    refused = opdiff(
        "record", *cases([kept]), "--to", place, cwd=tmp_path, env={"AWS_SECRET_ACCESS_KEY": "no"}
    )
    assert refused.returncode == 2 and f"cannot record to {place}" in refused.stderr

    # Two runs share the place, as shards do.
    for index, lines in enumerate([[kept, gone], [damaged, large]]):
        arguments = ("record", *cases(lines), "--to", place, "--seed", 9)
        run = run_command(tmp_path / f"record{index}", *arguments)
        assert run.status == 0 and {row["verdict"] for row in run.rows} == {"pass"}, run.output

    for path in store.find(f"{place}/seed-9"):
        start = store.cat_file(path, start=0, end=100)
        if b"torch.cos" in start:
            store.rm_file(path)
        elif b"torch.tan" in start:
            store.pipe_file(path, store.cat_file(path)[:-1])

    run = run_command(tmp_path / "replay", "replay", "--from", place, "--bitwise")
    verdicts = [run[case]["verdict"] for case in (kept, large, gone, damaged)]
    assert verdicts == ["pass", "pass", "unchecked", "unchecked"], run.output
    assert run[large]["gradients_compared"] == 1
    assert "is missing" in run[gone]["message"]
    assert "is damaged" in run[damaged]["message"]
