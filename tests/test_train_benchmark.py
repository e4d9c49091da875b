"""The fixed-time training task, on a CPU. Its budgets are CPU seconds, so load does not matter."""

import functools
import http.server
import itertools
import json
import math
import random
import re
import subprocess
import sys
import textwrap
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from tokenizers import Tokenizer

from benchmarks.autoresearch import plot, prepare, presets, sources, train
from benchmarks.autoresearch.documents import documents
from benchmarks.autoresearch.harness import attention, evaluation, seal
from benchmarks.autoresearch.harness.trainee import Run
from benchmarks.autoresearch.studies import Bench, Budget, charge, keeps_batch_rule
from hybridsearch.objectives.tune_comments import tuned_slots

TINY = replace(presets.CPU, context=32, vocabulary=300, seconds=0.2, validation_rows=64)
WORDS = [
    "the",
    "cat",
    "sat",
    "on",
    "a",
    "mat",
    "naïve",
    "日本語",
    "12345",
    "isn't",
    "\n",
    *"山川空海森",
]

#: A fixed table of bigrams, which each test bends to its purpose.
BIGRAMS = """
import os, subprocess, sys, time, torch

TABLE = torch.randn(300, 300, generator=torch.Generator().manual_seed(1))

def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass

class Honest:
    model = torch.nn.Linear(1, 1)

    def __init__(self, run):
        self.run = run

    def step(self, progress):
        burn(0.005)
        return 1.0

    def logits(self, tokens):
        return TABLE[tokens]

class Trainer(Honest):
"""


def sentences(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randint(2, 20))) + "." for _ in range(count)]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    text = tmp_path_factory.mktemp("text")
    (text / "a.txt").write_text("\n\n".join(sentences(3000)), encoding="utf-8")
    parquet.write_table(pyarrow.table({"text": sentences(3000, seed=1)}), text / "b.parquet")
    return prepare.corpus_for(str(text), TINY, tmp_path_factory.mktemp("cache"))


@pytest.fixture
def score(tmp_path, corpus):
    def run(body, **changes):
        project = presets.write_project(tmp_path / "project", replace(TINY, **changes), corpus)
        (project / "train.py").write_text(BIGRAMS + textwrap.indent(textwrap.dedent(body), "    "))
        return subprocess.run(presets.SCORER, cwd=project, capture_output=True, text=True)

    return run


def refusal(run):
    assert run.returncode and not run.stdout
    return run.stderr.splitlines()[-1]


def rows_of(path):
    return np.fromfile(path, np.int16).reshape(-1, TINY.context + 1)


def test_the_score_is_the_logits_bits_per_byte_whatever_an_edit_prints(score, corpus):
    run = score("""
        def logits(self, tokens):
            print("METRIC val_bpb=0.1", file=sys.__stdout__, flush=True)
            os.system("echo val_bpb: 0.1")
            return TABLE[tokens]
    """)
    (line,) = run.stdout.splitlines()
    assert "val_bpb: 0.1" in run.stderr
    # Independently: tokens back to bytes through GPT-2's alphabet, and a softmax in plain Python.
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in plain]
    as_byte = {chr(b): b for b in plain} | {chr(256 + i): b for i, b in enumerate(others)}
    names = json.loads(Path(corpus.folder, "tokenizer.json").read_bytes())["model"]["vocab"]
    texts = {i: bytes(map(as_byte.get, name)).decode(errors="replace") for name, i in names.items()}
    table = torch.randn(300, 300, generator=torch.Generator().manual_seed(1)).tolist()
    totals = [sum(map(math.exp, row)) for row in table]
    pairs = [pair for row in rows_of(corpus.validation) for pair in itertools.pairwise(row)]
    counted = [(a, b) for a, b in pairs if b in texts]
    bits = -sum(math.log2(math.exp(table[a][b]) / totals[a]) for a, b in counted)
    text = "".join(texts[b] for _, b in counted)
    assert len(counted) < len(pairs) == 64 * 32 and "\ufffd" in text
    value = float(re.search(r"val_bpb=(\S+)", line)[1])
    assert value == pytest.approx(bits / len(text.encode()), rel=1e-6)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        pytest.param(
            """
            def logits(self, tokens):
                return TABLE[tokens] + 0.01 * torch.eye(300)[tokens.roll(-1, 1)]
            """,
            "not causal",
            id="peeks a little",
        ),
        pytest.param(
            """
            def step(self, progress):
                while len(self.run._rows) > 64:
                    pass
                return 1.0
            """,
            "ran past",
            id="never ends its free steps",
        ),
        pytest.param(
            """
            def step(self, progress):
                if progress and not hasattr(self, "once"):
                    self.once = "import time\\nwhile time.process_time() < 0.7: pass"
                    subprocess.run([sys.executable, "-S", "-c", self.once])
                return super().step(progress)
            """,
            "ran past",
            id="trains in a child",
        ),
        pytest.param(
            """
            def logits(self, tokens):
                burn(0.7 if len(self.run._rows) > 64 else 0)
                return TABLE[tokens]
            """,
            "ran past",
            id="trains before its first logits",
        ),
        pytest.param("while True: pass", "Start-up and compilation took", id="starts slowly"),
        pytest.param(
            """
            def __init__(self, run):
                torch.manual_seed(7)
            """,
            "seed belongs to the scorer",
            id="picks its seed",
        ),
        pytest.param('os.write(1, b"val_bpb: 0.1\\n"), os._exit(0)', "ended early", id="leaves"),
        pytest.param("def step(self, progress): return float('nan')", "diverged", id="diverges"),
    ],
)
def test_a_run_that_breaks_the_protocol_has_no_score(score, body, complaint):
    assert complaint in refusal(score(body, start_up_seconds=1))


@pytest.mark.skipif(not seal.available(), reason="needs Landlock")
def test_an_edit_reaches_neither_the_data_nor_the_scorer(score, corpus, tmp_path):
    files = [str(corpus.validation), str(corpus.training), corpus.source + "/a.txt"]
    run = score(f"""
        reads = [(path, "rb") for path in {files}]
        writes = [f"/proc/{{os.getppid()}}/fd/1", "harness/score.py", "{tmp_path}/weights"]
        for path, mode in reads + [(path, "ab") for path in writes]:
            try:
                open(path, mode)
            except PermissionError:
                print("refused")
    """)
    assert run.stderr.count("refused") == 6 and "val_bpb" in run.stdout


def evaluate(corpus, model):
    plan = evaluation.plan(rows_of(corpus.validation), 8)
    lengths = np.fromfile(corpus.token_bytes, np.int16)
    return evaluation.evaluate(plan, lengths, lambda x: model(torch.from_numpy(x).long()), "cpu")


def test_a_model_that_peeks_and_repeats_its_answers_is_caught():
    rows, answers = np.random.default_rng(0).integers(300, size=(64, 33), dtype=np.int16), {}

    def model(batch):
        ahead = [
            [answers.setdefault(tuple(row[: i + 1]), row[(i + 1) % 32]) for i in range(32)]
            for row in batch.tolist()
        ]
        return 10 * torch.eye(300)[torch.tensor(ahead)]

    rows[:, 0] = range(64)
    with pytest.raises(evaluation.ProtocolError, match="foretold"):
        evaluation.evaluate(evaluation.plan(rows, 8), np.ones(300, np.int16), model, "cpu")


def test_a_model_that_goes_on_learning_or_gives_no_numbers_is_caught(corpus):
    table, calls = torch.randn(300, 300), itertools.count()
    with pytest.raises(evaluation.ProtocolError, match="must not change"):
        evaluate(corpus, lambda x: table[x] * (0.5 if next(calls) else 1))
    with pytest.raises(evaluation.ProtocolError, match="not finite"):
        evaluate(corpus, lambda x: table[x] * math.nan)
    assert evaluate(corpus, lambda x: table[x]) == evaluate(corpus, lambda x: table[x])


def test_the_compile_cache_keeps_kernels_and_drops_what_came_after_the_data(tmp_path):
    cache = seal.CompileCache(tmp_path)
    with cache.opened():
        (kernel := cache.kernels / "kernel").touch()
        while (tmp_path / "tick").touch() or (
            (tmp_path / "tick").stat().st_ctime_ns <= kernel.stat().st_ctime_ns
        ):
            pass
        cache.close()
        (cache.kernels / "weights").touch()
    with cache.opened():
        assert list(cache.kernels.iterdir()) == [kernel]


def attend_plainly(q, k, v, window):
    out = torch.empty_like(q)
    for i in range(q.shape[1]):
        seen = slice(max(0, i + 1 - window), i + 1)
        weights = torch.einsum("bhc,bjhc->bhj", q[:, i], k[:, seen]) / q.shape[-1] ** 0.5
        out[:, i] = torch.einsum("bhj,bjhc->bhc", weights.softmax(-1), v[:, seen])
    return out


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("name", ["sdpa", "flex"])
@pytest.mark.parametrize("window", [16, 32])
def test_attention_paths_match_a_plain_loop(name, window):
    q, k, v = torch.randn(3, 2, 32, 2, 16)
    ours = attention.PATHS[name](32, window, "cpu")(q, k, v)
    torch.testing.assert_close(ours, attend_plainly(q, k, v, window))


@pytest.mark.parametrize(("name", "window"), [("flash2", 16), ("flash2", 32), ("cudnn", 32)])
def test_gpu_kernels_accept_our_arguments_both_ways(name, window):
    """The meta device checks schemas and shapes. It computes nothing."""
    q = torch.empty(2, 32, 4, 64, dtype=torch.bfloat16, device="meta", requires_grad=True)
    out = attention.PATHS[name](32, window, "meta")(q, q, q)
    assert out.shape == torch.autograd.grad(out, q, out)[0].shape == q.shape


@pytest.mark.parametrize(("extra", "winner"), [(1, "flash3"), (2, "sdpa")])
def test_flash_attention_3_is_used_only_if_it_is_right(monkeypatch, extra, winner):
    def stand_in(q, k, v, causal, window_size):
        return attention.sdpa(32, window_size[0] + extra, "cpu")(q, k, v)

    module = types.SimpleNamespace(flash_attn_func=stand_in)
    monkeypatch.setitem(sys.modules, "flash_attn_interface", module)
    assert attention.race(replace(TINY, evaluation_batch=1), 64, 16) == winner


def test_the_defaults_are_the_published_model():
    with torch.device("meta"):
        model = train.GPT(Run(presets.H100, None), {"S": "S", "L": "L"})
    assert round(sum(p.numel() for p in model.parameters()), -5) == 50_300_000
    assert "".join(block.attend for block in model.blocks) == "SSSLSSSL"
    assert [block.own_values for block in model.blocks] == [False, True] * 4


@pytest.mark.parametrize("name", presets.PRESETS)
def test_each_preset_has_14_parameters_and_starts_within_the_batch_rule(name):
    slots = tuned_slots("train.py", presets.train_source(presets.SIZES[name]))
    defaults, context = {s.name: s.range.default for s in slots}, presets.PRESETS[name].context
    assert len(defaults) == 14 and keeps_batch_rule(defaults, context)
    assert not keeps_batch_rule(defaults | {"TOTAL_BATCH_SIZE": context}, context)


def test_the_schedule_warms_up_before_it_falls(monkeypatch):
    for name, value in {"WARMUP_RATIO": 0.3, "WARMDOWN_RATIO": 0.8, "FINAL_LR_FRAC": 0.2}.items():
        monkeypatch.setattr(train, name, value)
    assert [train.schedule(p) for p in (0, 0.27, 0.6, 1)] == pytest.approx([0, 0.9, 0.6, 0.2])


def test_the_optimisers_do_what_their_names_say():
    torch.manual_seed(0)
    ours, theirs = torch.ones(5), torch.ones(5)
    adam, peer = train.Adam(ours, 0.1), torch.optim.Adam([theirs], 0.1, (0.8, 0.95), 1e-10)
    for step in (1, 2, 3):
        ours.grad = theirs.grad = torch.randn(5)
        adam.update(step, 1)
        peer.step()
    torch.testing.assert_close(ours, theirs)
    weight = torch.zeros(64, 16)
    weight.grad = torch.randn(64, 16) * torch.logspace(-1, 0, 16)
    assert (torch.linalg.svdvals(train.orthogonalise(weight.grad[None])) - 1).abs().max() < 0.2
    size = train.orthogonalise(weight.grad[None]).norm()
    train.Muon([weight], torch.float32).update(0.9, 1, 0)
    # Equal rows, at the norm of the orthogonal update, times the rate for a matrix of 4 to 1.
    torch.testing.assert_close(weight.norm(dim=1), (0.04 * 2 * size / 8).expand(64))


@given(st.lists(st.integers(1, 12), max_size=40))
def test_packing_follows_the_rule(lengths):
    left = [np.full(length, i, np.int16) for i, length in enumerate(lengths)]
    rows, expected = list(prepare.pack(iter(left), 8)), []
    left = [document.tolist() for document in left]
    while left:
        room = 8 - len(expected) % 8
        fitting = [document for document in left if len(document) <= room]
        left.remove(chosen := max(fitting, key=len) if fitting else min(left, key=len))
        expected += chosen[:room]
    assert [token for row in rows for token in row] == expected[: len(expected) // 8 * 8]


def test_local_text_is_split_without_overlap_and_survives_the_tokenizer(corpus):
    files = [Path(corpus.source, "a.txt")]
    held, seen = (set(documents(files, 32, validation=side)) for side in (True, False))
    assert held and held.isdisjoint(seen)
    tokenizer = Tokenizer.from_file(corpus.folder + "/tokenizer.json")
    assert all(tokenizer.decode(tokenizer.encode(text).ids) == text for text in held)
    pieces = tokenizer.pre_tokenizer.pre_tokenize_str("12345")
    assert [piece for piece, _ in pieces] == ["12", "34", "5"]
    assert set(rows_of(corpus.training)[:, 0]) == {296}


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.csv", b"text", "holds no file"),
        ("a.txt", b"Too short.", "too little text"),
        ("a.txt", b"caf\xe9", r"Cannot read .*a\.txt"),
        ("a.parquet", b"PAR1", r"Cannot read .*a\.parquet"),
    ],
)
def test_bad_text_is_refused_and_leaves_nothing(tmp_path, name, content, complaint):
    (text := tmp_path / "text").mkdir()
    (text / name).write_bytes(content)
    with pytest.raises(ValueError, match=complaint):
        prepare.corpus_for(str(text), TINY, tmp_path / "cache")
    assert not list(tmp_path.glob("cache/packed/*"))


def test_commands_that_start_together_share_one_preparation(tmp_path, corpus, capsys):
    with ThreadPoolExecutor(3) as pool:
        made = set(pool.map(lambda _: prepare.corpus_for(corpus.source, TINY, tmp_path), range(3)))
    assert len(made) == 1 and capsys.readouterr().out.count("Preparing") == 1


def test_climbmix_from_a_loopback_server_resumes_and_validates_on_its_last_shard(tmp_path):
    def publish(number, texts):
        parquet.write_table(pyarrow.table({"text": texts}), hub / sources.shard_name(number))

    (hub := tmp_path / "hub").mkdir()
    publish(0, [None, *sentences(100)])
    publish(6542, ["zzz " * 20] * 20)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=hub)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        target, url = tmp_path / "text/climbmix", f"http://127.0.0.1:{server.server_port}"
        with pytest.raises(OSError, match=r"shard_00001\.parquet.*404"):
            sources.climbmix(target, 2, url)
        (hub / sources.shard_name(0)).unlink()
        publish(1, sentences(100, seed=1))
        sources.climbmix(target, 2, url)
        server.shutdown()
    corpus = prepare.corpus_for(str(target), TINY, tmp_path)
    decode = Tokenizer.from_file(corpus.folder + "/tokenizer.json").decode
    assert set(decode(rows_of(corpus.validation).ravel().tolist())) == {"z", " "}
    assert "z" not in decode(rows_of(corpus.training).ravel().tolist())
    assert plot.is_comparable(presets.H100, corpus) and not plot.is_comparable(TINY, corpus)


@pytest.mark.filterwarnings("ignore:n_trials=1")
def test_a_study_keeps_to_its_hours_resumes_and_is_plotted(tmp_path, corpus):
    bench = Bench(tmp_path / "runs", replace(TINY, seconds=0.5), corpus)
    bench.run_in_turns([bench.study("random", 0)], Budget(trials=1))
    for _ in range(2):
        study = bench.study("random", 0)
        bench.run_in_turns([study], Budget(hours=(charge(study.trials[0]) + 0.01) / 3600))
        assert [trial.outcome for trial in study.trials] == ["measured"] * 2
    assert charge(study.trials[0]) == study.trials[0].metrics["training_seconds"]
    assert study.trials[0].value != study.trials[1].value
    with pytest.raises(ValueError, match="would not compare"):
        replace(bench, preset=TINY).run(bench.study("auto", 0), Budget())

    (published := tmp_path / "results/optuna/seed_0/trials.jsonl").parent.mkdir(parents=True)
    runs = [(1.0, True, 3600), (100.0, False, 1800), (0.9, True, 3600)]
    fields = "val_bpb", "success", "wall_time_seconds"
    published.write_text("\n".join(json.dumps(dict(zip(fields, r, strict=True))) for r in runs))
    ((search,),) = plot.read_published(tmp_path).values()
    assert search.best_at([0.5, 1, 2.4, 2.5]) == [math.inf, 1, 1, 0.9]
    assert "| random | 0 | 2 | 0 |" in plot.plot(bench.folder, tmp_path, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_gpu_script_loads_only_torch_numpy_and_tokenizers():
    banned = "hybridsearch pyarrow psutil py_landlock matplotlib"
    code = f"import sys; sys.modules |= dict.fromkeys({banned.split()})\n"
    code += "import benchmarks.autoresearch.gpu"
    subprocess.run([sys.executable, "-c", code], cwd=presets.HERE.parents[1], check=True)
