"""The shared cache between machines: each has its own folder, store and home."""

import base64
import itertools
import json
import random
import shutil
import socket
import uuid

import pytest

from tests.buildkit import remote_servers as servers
from tests.buildkit.remote_keys import key_pair, resealed
from tests.buildkit.remote_servers import (
    SECRET,
    TOKEN,
    Response,
    another_machine,
    compile_one,
    warnings,
)

zstandard = pytest.importorskip("zstandard")


@pytest.fixture
def first(hello):
    servers.isolate(hello)
    hello.env["BUILDKIT_REMOTE_TIMEOUT"] = "60"  # A busy machine must not look like a slow remote.
    return hello


@pytest.fixture
def s3(first):
    bucket = f"b{uuid.uuid4().hex}"
    with servers.serving(servers.s3_application(bucket)) as server:
        first.env |= servers.s3_settings(server.address, bucket)
        yield server


@pytest.fixture
def folder(first):
    path = first.root.parent / "shared cache é"
    first.env["BUILDKIT_REMOTE"] = path.as_uri()
    return path / "v1"


def rewrite(path, change):
    path.write_bytes(zstandard.compress(change(zstandard.decompress(path.read_bytes()))))


def test_a_second_machine_compiles_nothing(first, s3):
    built = first.build()
    assert built["compiled"] == ["main.c", "other.c"] and not warnings(built["stderr"])
    second = another_machine(first, AWS_SESSION_TOKEN="another")
    s3.requests.clear()
    fetched = second.build()
    assert fetched["compiled"] == [] and not warnings(fetched["stderr"])
    assert fetched["fingerprints"] == built["fingerprints"] and not s3.paths("PUT")
    assert second.call(fetched["paths"]["app"]).stdout == "1\n"

    s3.requests.clear()
    second.build()
    assert not s3.requests

    bare = another_machine(first, PATH="/nonexistent")
    imported = bare.json("import", built["fingerprints"]["app"])
    assert bare.call(imported["path"]).stdout == "1\n"
    assert "does not have it" in bare.buildkit("import", "0" * 64, status=1).stderr

    for path in (p for p in first.root.parent.rglob("*") if p.is_file()):
        assert SECRET.encode() not in path.read_bytes() and TOKEN.encode() not in path.read_bytes()

    s3.requests.clear()
    assert second.json("verify")["identical"] and not s3.requests


def test_a_second_machine_runs_no_nvcc(first, folder, nvcc):
    first.write({"k.cu": "__global__ void k(int* x) { *x = 1; }\n"})
    outcomes = []
    for machine in (first, another_machine(first)):
        (events := machine.store / "events").touch()
        machine.launch(nvcc, "-c", "k.cu", "-o", "k.o", env={"BUILDKIT_EVENTS": events})
        outcomes.append(json.loads(events.read_text())["outcome"])
    assert outcomes == ["ran", "hit"]


def test_make_under_run_shares_too(first, folder):
    first.write({"Makefile": "app: main.o\n\tgcc main.o -o app\nCFLAGS = -Ia -Ib\n"})
    second = another_machine(first)
    results = [
        json.loads(m.buildkit("run", "--json", "--", "make").stdout) for m in (first, second)
    ]
    assert [result["compiled"] for result in results] == [["main.c"], []]


def test_a_fetched_result_is_held_to_its_inputs(first, folder):
    system = first.root.parent / "site-packages"  # Headers there count as the system's.
    system.mkdir()
    (system / "extra.h").write_text("#define EXTRA 1\n")
    first.write({"b/outer.h": f'#include <value.h>\n#include "{system}/extra.h"\n'})
    edited, shadowed, same, later = (another_machine(first) for _ in range(4))
    variable = another_machine(first, CPATH="/nonexistent")
    assert compile_one(first) == (False, [])
    edited.edit("b/value.h", "1", "2")
    shadowed.write({"a/value.h": "#define VALUE 3\n"})
    for machine in (edited, shadowed, variable):
        assert compile_one(machine) == (False, [])
    assert compile_one(same) == (True, [])  # The key now has four results, and this is the oldest.
    assert (same.root / "main.o").read_bytes() == (first.root / "main.o").read_bytes()
    (system / "extra.h").write_text("#define EXTRA 2\n")
    assert compile_one(later) == (False, [])


def test_a_build_made_before_the_remote_was_set_is_sent(first, folder):
    first.build(env={"BUILDKIT_REMOTE": ""})
    first.build(env={"BUILDKIT_REMOTE_READONLY": "1"})
    assert not folder.exists()
    assert first.build()["compiled"] == []
    assert len(list(folder.glob("units/*"))) == 3 and len(list(folder.glob("artifacts/*"))) == 1


def test_read_only_takes_and_never_writes(first, s3):
    reader, editor = (another_machine(first, BUILDKIT_REMOTE_READONLY="yes") for _ in range(2))
    compile_one(first)
    s3.requests.clear()
    editor.edit("b/value.h", "1", "2")
    assert [compile_one(reader), compile_one(editor)] == [(True, []), (False, [])]
    assert {request.method for request in s3.requests} == {"GET"}


def test_large_files_travel_compressed_in_parallel_pieces(first, s3):
    first.write({"main.c": "char table[7 << 20] = {1};\n"})
    second = another_machine(first)
    compile_one(first)
    puts = [request for request in s3.requests if request.method == "PUT"]
    assert sum(request.content_length for request in puts) < 100_000
    s3.busiest, s3.fault = 0, lambda request: s3.delay(0.3)
    assert compile_one(second) == (True, []) and s3.busiest >= 4
    assert (second.root / "main.o").read_bytes() == (first.root / "main.o").read_bytes()


def trickle(server):
    while not server.stopped.wait(0.05):
        yield b"x"


S3_FAULTS = {
    "hang": (lambda server, _: server.delay(600), "too slow"),
    "trickle": (
        lambda server, _: Response(trickle(server), headers={"Content-Length": "99999"}),
        "too slow",
    ),
    "error": (lambda _, request: Response(f"{request.headers} {SECRET}", 500), "status 500"),
    "denied": (lambda _, request: Response(f"{request.headers} {SECRET}", 403), "refused access"),
    "portal": (lambda *_: Response("<html>Sign in</html>"), "is damaged"),
    "cut": (lambda *_: Response(iter([b"x"]), headers={"Content-Length": "9"}), "shared cache"),
}


@pytest.mark.parametrize("name", S3_FAULTS)
def test_a_failing_service_costs_one_warning(first, s3, name):
    fault, cause = S3_FAULTS[name]
    s3.fault = lambda request: fault(s3, request)
    hit, (warning,) = compile_one(first, BUILDKIT_REMOTE_TIMEOUT=1 if "slow" in cause else 10)
    assert not hit and cause in warning and (first.root / "main.o").exists()


@pytest.mark.parametrize("command", [["build"], ["run", "--", "make"]])
def test_many_slow_answers_share_one_allowance(first, s3, command):
    sources = {f"u{n}.c": f"int u{n};\n" for n in range(6)}
    first.write({**sources, "Makefile": f"all: {' '.join(sources).replace('.c', '.o')}\n"})
    first.cmake(f"add_library(units {' '.join(sources)})")
    s3.fault = lambda request: s3.delay(0.8)
    settings = {"BUILDKIT_REMOTE_TIMEOUT": 1.5, "BUILDKIT_REMOTE_READONLY": 1}
    done = first.buildkit(*command, *(["-j1"] if command == ["build"] else []), env=settings)
    (warning,) = warnings(done.stderr)
    assert "too slow" in warning and len(s3.requests) <= 3


def test_parallel_answers_do_not_hide_that_each_is_slow(first, s3):
    first.write({"main.c": "char table[12 << 20] = {1};\n"})
    second = another_machine(first, BUILDKIT_REMOTE_TIMEOUT=2)
    s3.fault = lambda request: s3.delay(0.7) if "blobs" in request.path else None
    _, (warning,) = compile_one(second)
    assert "too slow" in warning


def test_a_lost_service_costs_one_warning(first):
    with socket.socket() as unserved:  # Ours, so that nothing else can be listening there.
        unserved.bind(("127.0.0.1", 0))
        first.env |= servers.s3_settings(f"127.0.0.1:{unserved.getsockname()[1]}", "bucket")
        built = first.build()
    assert len(warnings(built["stderr"])) == 1 and built["compiled"] == ["main.c", "other.c"]


def test_a_passing_error_is_retried_and_refused_uploads_leave_no_result(first, s3):
    second, third = another_machine(first), another_machine(first)
    s3.fault = lambda r: Response(status=403) if r.method == "PUT" and "blobs" in r.path else None
    _, (warning,) = compile_one(first)
    assert "nothing more is sent" in warning and not [p for p in s3.paths("PUT") if "units" in p]
    s3.fault = None
    assert compile_one(second) == (False, [])
    errors = [Response(status=503)]
    s3.fault = lambda _: errors.pop() if errors else None
    assert compile_one(third) == (True, [])


def flip(data):
    return data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]


@pytest.mark.parametrize(
    ("pattern", "damage", "cause"),
    [
        ("blobs/*", lambda path: rewrite(path, flip), "is damaged"),
        ("units/*", lambda path: rewrite(path, flip), "is damaged"),
        ("*/*", lambda path: path.write_bytes(path.read_bytes()[:-20]), "is damaged"),
        ("blobs/*", lambda path: rewrite(path, lambda _: bytes(4 << 20)), "larger than"),
        ("units/*", lambda path: rewrite(path, lambda _: bytes(40 << 20)), "larger than"),
        ("blobs/*", lambda path: path.unlink(), None),
    ],
)
def test_damage_is_a_miss_and_is_mended(first, folder, pattern, damage, cause):
    second, third = another_machine(first), another_machine(first)
    compile_one(first)
    for path in folder.glob(pattern):
        damage(path)
    hit, warned = compile_one(second)
    assert not hit and [cause in warning for warning in warned] == ([True] if cause else [])
    assert compile_one(third) == (True, [])


def also_writes(name):
    return lambda unit: (outputs := unit["result"]["outputs"]).update({name: outputs["main.o"]})


def test_forged_results_are_refused(first, folder):
    victim = another_machine(first, BUILDKIT_REMOTE_READONLY=1)
    compile_one(first)
    (index,) = folder.glob("units/*")
    original, outside = index.read_bytes(), first.root.parent / "outside.o"
    names = ("../outside.o", str(outside), "main.c", "main./../../outside.d", "~/.profile")
    forgeries = [(also_writes(name), "does not write") for name in names]
    forgeries += [
        (lambda unit: unit.update(name="0" * 64), "another name"),
        (lambda unit: unit.update(version=2), "newer buildkit"),
        (lambda unit: unit["sizes"].update(dict.fromkeys(unit["sizes"], 1 << 40)), "larger than"),
        (lambda unit: unit["result"].update(sources={"absent:a": "\0"}), "malformed"),
        (lambda unit: unit["result"].update(stderr="\ud800"), "malformed"),
    ]
    for change, cause in forgeries:
        index.write_bytes(original)
        rewrite(index, lambda line, change=change: resealed(line, change))
        shutil.rmtree(victim.store / "v1/units", ignore_errors=True)
        hit, (warning,) = compile_one(victim)
        assert not hit and cause in warning
    assert not list(first.root.parent.glob("outside.*"))
    assert (victim.root / "main.c").read_text() == (first.root / "main.c").read_text()


def test_any_shape_of_result_is_taken_or_refused(first, folder):
    from buildkit.compile.shared import _vetted
    from buildkit.store.remote.seals import Refused

    compile_one(first)
    (index,) = folder.glob("units/*")
    text, chance, refused = zstandard.decompress(index.read_bytes()), random.Random(1), 0
    for _ in range(2000):
        holder = unit = json.loads(text.split(b" ", 3)[3])
        while (
            isinstance(holder[key := chance.choice(list(holder))], dict) and chance.random() < 0.8
        ):
            holder = holder[key]
        holder[key] = chance.choice([None, -1, 1e99, True, "", "../x", [], [[]], {}, {"a": {}}])
        try:
            _, table, files = _vetted(unit, "main.o", "main.d")
            assert all(len(blob.digest) == 64 and blob.size >= 0 for blob in (table, *files))
        except Refused:
            refused += 1
    assert refused > 200


def test_a_reader_with_trusted_keys_takes_no_others(first, folder, tmp_path):
    (ci, ci_public), (other, _) = key_pair(tmp_path, "ci"), key_pair(tmp_path, "other", ssh=True)
    _, spare = key_pair(tmp_path, "spare", ssh=True)
    (trusted := tmp_path / "trusted").write_text(
        f"# {(tmp_path / 'other.pub').read_text()}{spare.read_text()}{ci_public.read_text()}",
        encoding="utf-16",
        newline="\r\n",
    )
    readers = [another_machine(first, BUILDKIT_TRUSTED_KEYS=trusted) for _ in range(3)]
    stranger, signer = (another_machine(first, BUILDKIT_SIGNING_KEY=k) for k in (other, ci))
    compile_one(first)
    compile_one(stranger)
    (index,) = folder.glob("units/*")
    before = index.read_bytes()
    hit, (warning,) = compile_one(readers[0])
    assert not hit and "not signed by a trusted key" in warning and index.read_bytes() == before

    assert not compile_one(signer, BUILDKIT_SIGNING_KEY=ci.read_text())[0]
    assert compile_one(readers[1]) == (True, [])

    def forge(lines):
        return resealed(lines.split(b"\n")[0], lambda unit: unit["result"].update(sources={}))

    rewrite(index, forge)
    hit, (warning,) = compile_one(readers[2])
    assert not hit and "not signed by a trusted key" in warning


def test_nobody_signs_what_they_fetched_unchecked(first, folder, tmp_path):
    key, public = key_pair(tmp_path, "ci")
    fingerprint = first.build()["fingerprints"]["app"]
    second = another_machine(first)
    assert second.build()["compiled"] == []
    before = {path: path.read_bytes() for path in folder.glob("*/*")}
    second.build(env={"BUILDKIT_SIGNING_KEY": key})
    assert {path: path.read_bytes() for path in folder.glob("*/*")} == before
    reader = another_machine(first, BUILDKIT_TRUSTED_KEYS=public)
    assert "not signed" in reader.buildkit("import", fingerprint, status=1).stderr
    first.build(env={"BUILDKIT_SIGNING_KEY": key})
    assert reader.json("import", fingerprint)["signer"]


def _gcs(address):
    account = dict.fromkeys(("private_key", "private_key_id", "client_email"), "")
    account |= {"gcs_base_url": f"http://{address}", "disable_oauth": True}
    return {"BUILDKIT_REMOTE": "gs://bucket/c", "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account)}


def _azure(address):
    return {
        "BUILDKIT_REMOTE": "az://container/c",
        "AZURE_STORAGE_ENDPOINT": f"http://{address}/dummy",
        "AZURE_STORAGE_ACCOUNT_NAME": "dummy",
        "AZURE_STORAGE_ACCOUNT_KEY": base64.b64encode(SECRET.encode()).decode(),
    }


@pytest.mark.parametrize(
    ("settings", "authorization"),
    [
        (
            lambda at: {"BUILDKIT_REMOTE": f"http://ci:{SECRET}@{at}/c"},
            "Basic " + base64.b64encode(f"ci:{SECRET}".encode()).decode(),
        ),
        (
            lambda at: {"BUILDKIT_REMOTE": f"http://{at}/c/", "BUILDKIT_REMOTE_TOKEN": TOKEN},
            f"Bearer {TOKEN}",
        ),
        (_azure, "SharedKey dummy:"),
        (_gcs, ""),
    ],
    ids=["basic", "bearer", "azure", "gcs"],
)
def test_other_clients_need_only_get_head_and_put(first, settings, authorization):
    with servers.serving(servers.plain_application()) as server:
        first.env |= settings(server.address)
        second = another_machine(first)
        assert [compile_one(first), compile_one(second)] == [(False, []), (True, [])]
    assert all(
        r.headers.get("Authorization", "").startswith(authorization) for r in server.requests
    )


def test_an_aws_profile_serves(first, s3, tmp_path):
    keys = f"[ci]\naws_access_key_id = fromfile\naws_secret_access_key = {SECRET}\n"
    (file := tmp_path / "credentials").write_text(keys)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        del first.env[name]
    assert compile_one(first, AWS_PROFILE="ci", AWS_SHARED_CREDENTIALS_FILE=file) == (False, [])
    assert s3.paths("PUT") and "Credential=fromfile/" in s3.requests[0].headers["Authorization"]


@pytest.mark.parametrize(
    "text",
    ["endpoint_url = {url}\n", "services = own\n[services own]\ns3 =\n  endpoint_url = {url}\n"],
    ids=["profile", "services"],
)
def test_an_aws_profile_gives_the_endpoint(first, s3, tmp_path, text):
    url = first.env.pop("AWS_ENDPOINT_URL")
    del first.env["AWS_REGION"]
    (file := tmp_path / "config").write_text(
        "[profile ci]\nregion = eu-west-9\n" + text.format(url=url)
    )
    # Should the profile be ignored, the request for Amazon's host ends at this proxy.
    settings = {"AWS_PROFILE": "ci", "AWS_CONFIG_FILE": file, "HTTPS_PROXY": url}
    assert compile_one(first, **settings) == (False, [])
    assert s3.paths("PUT") and "/eu-west-9/" in s3.requests[0].headers["Authorization"]


def s3_error(code):
    return Response(f"<Error><Code>{code}</Code></Error>", 403)


def test_a_bucket_that_may_not_be_listed_answers_403_for_a_miss(first, s3):
    def hide(request):
        return None if request.path in s3.paths("PUT") else s3_error("AccessDenied")

    s3.fault = hide
    first.env["BUILDKIT_REMOTE"] += "/"
    second, expired = another_machine(first), another_machine(first, BUILDKIT_REMOTE_READONLY=1)
    assert [compile_one(first), compile_one(second)] == [(False, []), (True, [])]
    s3.fault = lambda _: s3_error("InvalidAccessKeyId")
    hit, (warning,) = compile_one(expired)
    assert not hit and "refused access" in warning


@pytest.fixture
def web(first):
    with servers.serving(servers.plain_application()) as server:
        first.env["BUILDKIT_REMOTE"] = f"http://{server.address}/c"
        yield server


def test_a_trailing_slash_names_the_same_cache(first, web):
    second = another_machine(first, BUILDKIT_REMOTE=first.env["BUILDKIT_REMOTE"] + "/")
    assert [compile_one(first), compile_one(second)] == [(False, []), (True, [])]
    assert not [request for request in web.requests if "//" in request.environ["RAW_URI"]]


def test_chunked_replies_are_read_up_to_a_limit(first, web):
    def chunked(request):
        found = Response.from_app(web.application, request.environ)
        return Response(iter([found.data[:9], found.data[9:]]), found.status_code)

    second, third = another_machine(first), another_machine(first)
    web.fault = chunked
    assert [compile_one(first), compile_one(second)] == [(False, []), (True, [])]
    web.fault = lambda r: Response(itertools.repeat(bytes(1 << 20))) if r.method == "GET" else None
    hit, (warning,) = compile_one(third)
    assert not hit and "larger than" in warning


def test_a_webdav_server_has_its_folders_made(first, web):
    def strict(request):
        folder = request.path.rpartition("/")[0] + "/"
        if request.method == "MKCOL":
            return Response(status=201)
        is_orphan = request.method == "PUT" and folder not in web.paths("MKCOL")
        return Response(status=409) if is_orphan else None

    second, web.fault = another_machine(first), strict
    assert [compile_one(first), compile_one(second)] == [(False, []), (True, [])]


@pytest.mark.parametrize("name", ["hang", "error", "denied", "portal", "cut"])
def test_a_failing_web_server_costs_one_warning(first, web, name):
    fault, cause = S3_FAULTS[name]
    web.fault = lambda request: fault(web, request)
    hit, (warning,) = compile_one(first, BUILDKIT_REMOTE_TIMEOUT=1 if "slow" in cause else 10)
    assert not hit and cause in warning


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BUILDKIT_REMOTE", f"ftp://me:{SECRET}@127.0.0.1/"),
        ("BUILDKIT_REMOTE", f"http://me:{SECRET}/x@127.0.0.1/"),
        ("BUILDKIT_REMOTE", "file://relative/folder"),
        ("BUILDKIT_REMOTE_TIMEOUT", "soon"),
        ("BUILDKIT_SIGNING_KEY", SECRET),
        ("BUILDKIT_SIGNING_KEY", f"-----BEGIN PRIVATE KEY-----\n{SECRET}"),
        ("BUILDKIT_TRUSTED_KEYS", "/dev/null"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(first, folder, name, value):
    stderr = first.buildkit("build", env={name: value}, status=2).stderr
    assert f"cannot use {name}\n" in stderr and SECRET not in stderr


def test_without_the_variable_or_the_extra_nothing_changes(first, folder):
    build = "import sys, buildkit; {}buildkit.build('.'); print(*sys.modules)"
    modules = first.python(build.format(""), env={"BUILDKIT_REMOTE": ""}).stdout.split()
    marks = ("obstore", "zstandard", "cryptography", ".remote", ".shared")
    assert "buildkit.compile.execution" in modules
    assert not [name for name in modules if any(mark in name for mark in marks)]
    done = first.python(build.format("sys.modules['obstore'] = None; "))
    (warning,) = warnings(done.stderr)
    assert ".[remote]" in warning and not folder.exists()
