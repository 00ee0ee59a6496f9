"""A server as the back end. The local engine, on the same weights, is the truth."""

import functools
import itertools
import json
import re
import shutil
import threading
from dataclasses import replace

import httpx
import pytest
import torch
import transformers as tf
from servers import KINDS, StandIn, llama_server, served_engine, write_gguf
from tiny import DECODER, engine_for, reference_lm

import dabexp
from dabexp import constraints as c
from dabexp.constraints.matcher import AllOf
from dabexp.engine import Prefix
from dabexp.engine.server import Sampling, connection, dialects, draw_from
from dabexp.errors import UnsupportedError, UserError
from dabexp.methods import Greedy
from dabexp.methods.search.drafting import Drafter
from dabexp.methods.search.hypothesis import Hypothesis
from dabexp.methods.search.queries import Candidates, Scheduler
from dabexp.streams import finished

KEY = "sk-never-stored"
GREEDY, CONTEXT, END = Sampling(temperature=0), (5, 6, 7), 0
PLAIN = {"repetition_penalty": 1.0, "seed": 0, "chat": False}
needs_llama = pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on the PATH")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(connection, "WAITS", (0, 0))
    monkeypatch.delenv(connection.KEY, raising=False)


@pytest.fixture
def stand_in(models):
    with StandIn(models.llama, "llamacpp") as server:
        yield server


@pytest.fixture(scope="module")
def gguf_file(models, tmp_path_factory):
    write_gguf(models.llama, path := tmp_path_factory.mktemp("gguf") / "tiny.gguf")
    return path


@pytest.fixture(scope="module")
def llama(gguf_file):
    """Its own samplers are set to what no request may inherit."""
    samplers = "--top-k", "2", "--repeat-penalty", "3", "--mirostat", "2", "--dynatemp-range", "2", "--ignore-eos"
    with llama_server("-m", gguf_file, "-np", "4", "-c", "512", *samplers) as (url, _):
        yield url


@pytest.fixture(params=[pytest.param("real", marks=needs_llama), *KINDS])
def url(request, models):
    if request.param == "real":
        yield request.getfixturevalue("llama")
    else:
        with StandIn(models.llama, request.param) as server:
            yield server.url


@pytest.fixture(scope="module")
def reference(models):
    return reference_lm(models.llama)


@pytest.fixture
def run(cli, small, models, stand_in):
    words = *small, f"model.name={models.llama}", "method=sample", "metrics.names=[]"
    return lambda *more, url=stand_in.url: cli(*words, f"model.url={url}", *more)


def start(engine, sampling=GREEDY, context=CONTEXT, **options):
    options = {"seed": 0, "limit": 12, "banned": [END], "keep_logits": False} | options
    return engine.lm.start(engine.prefix(context), sampling, **options)


def all_sampled(engine, run):
    taken = []
    while not run.finished:
        engine.lm.wait([run])
        taken.append(run.take())
    return list(filter(None, taken))


def take_all(engine, run):
    return [sampled.token for sampled in all_sampled(engine, run)]


def log_probabilities(lm, text):
    return lm(torch.tensor([text])).logits[0, -1].log_softmax(-1)


def greedy_tokens(lm, limit=12, banned=(END,)):
    text = list(CONTEXT)
    for _ in range(limit):
        text.append(int(log_probabilities(lm, text).index_fill(0, torch.tensor(banned), -torch.inf).argmax()))
    return text[len(CONTEXT) :]


def all_but(tokenizer, *pieces):
    return [token for piece, token in tokenizer.get_vocab().items() if piece not in pieces]


def partial_characters(tokenizer):
    return [token for token in range(len(tokenizer)) if "\ufffd" in tokenizer.decode([token])]


def join_runs():
    threads = [thread for thread in threading.enumerate() if thread.name == "dabexp-run"]
    for thread in threads:
        thread.join(30)
    assert not any(thread.is_alive() for thread in threads)


def test_it_gives_the_likeliest_tokens_of_any_prefixes_as_the_local_engine_does(models, url):
    engines = served_engine(f"{url}/v1/", models.llama, parallel=3), engine_for(models.llama)
    found, expected = (
        engine.predict(
            [engine.prefix((5, 6, last)).then(a).then(b) for last in (7, 8) for a in (9, 10) for b in (3, 200)]
        )
        for engine in engines
    )
    values, ids = expected.topk(top := engines[0].server.dialect.top)
    assert (found.isfinite().sum(1) == top).all()
    torch.testing.assert_close(found.gather(1, ids).log_softmax(-1), values.log_softmax(-1), atol=2e-3, rtol=0)
    assert engines[0].cost.flops == engines[1].cost.flops


def test_it_writes_the_local_text_and_keeps_a_constraint(models, url):
    served, local = dabexp.Model.connect(url, tokenizer=models.llama), dabexp.Model.load(models.llama)
    for method in ("greedy", {"name": "sample", "top_k": 5}):
        texts = (
            model.generate(["Hi", "The road"], None, method, samples=2, length=8, **PLAIN) for model in (served, local)
        )
        assert next(texts)["tokens"].tolist() == next(texts)["tokens"].tolist()
    wanted = c.keywords(["router"]) & c.classifier(models.roberta, "positive", threshold=-99)
    reply = served.write("Hi", wanted, max_tokens=24, chat=False, seed=0)
    assert "router" in reply.text and reply.satisfied


@pytest.mark.parametrize(
    "method",
    ["beam", "smc", "rescore", "best_of_n", {"name": "contrast", "instruction": "Go.", "top_k": 1}],
    ids=str,
)
def test_the_methods_that_read_logits_alone_run_there(models, stand_in, method):
    served, wanted = dabexp.Model.connect(stand_in.url, tokenizer=models.llama), c.keywords(["mass"])
    row = served.generate("Hi", wanted, method, samples=1, length=5, **PLAIN).iloc[0]
    assert len(row["tokens"]) == 5 and stand_in.asked
    assert row["satisfied"] == ("mass" in re.findall(r"\w+", row["continuation"]))


@pytest.mark.parametrize("method", ["dab", "dab_fast", "bolt", "cold", "mucola", "lm_steer", "caa"])
def test_a_method_that_needs_the_weights_is_refused_by_name(models, stand_in, method):
    served = dabexp.Model.connect(stand_in.url, tokenizer=models.llama)
    with pytest.raises(UnsupportedError, match=f"method={method} needs .* server"):
        served.generate("Hi", c.classifier(models.roberta, "positive"), method)
    assert not stand_in.asked


def test_a_users_method_that_reaches_for_the_weights_is_refused(models, stand_in):
    class Reaching(Greedy):
        def generate(self, engine, constraint, chains):
            engine.embedding_decoder(chains)

    with pytest.raises(UnsupportedError, match="on a server"):
        dabexp.Model.connect(stand_in.url, tokenizer=models.llama).generate("Hi", None, Reaching())


@pytest.mark.parametrize("kind", ["llamacpp", "vllm"])
def test_rows_go_side_by_side_up_to_the_limit_and_nothing_is_asked_twice(models, kind, monkeypatch):
    with StandIn(models.llama, kind) as stand_in:
        engine, turns = served_engine(stand_in.url, models.llama, parallel=3), []
        ask = engine.server.likeliest
        monkeypatch.setattr(engine.server, "likeliest", lambda texts, slots: turns.append(texts) or ask(texts, slots))
        roots = [engine.prefix((5, last)) for last in range(6, 10)]
        engine.predict(roots)
        engine.predict([roots[0].then(1), roots[0].then(2), roots[1], roots[2].then(1)])
    assert turns[:2] == [[[5, 6], [5, 7], [5, 8]], [[5, 9]]]
    if kind == "vllm":
        assert turns[2:] == [[[5, 6, 1], [5, 6, 2], [5, 8, 1]]]
    else:  # siblings take turns on their parent's slot
        assert turns[2:] == [[[5, 6, 1], [5, 8, 1]], [[5, 6, 2]]]


@pytest.mark.parametrize(
    ("fault", "tries", "said"),
    [
        (429, 3, "After 3 tries.* 429"),
        (503, 3, "After 3 tries.* 503"),
        ("cut", 3, "After 3 tries.* broke off"),
        ("slow", 3, r"After 3 tries.* no answer in 0.2 s \(model.timeout\)"),
        (400, 1, "400.*no room for Bearer"),
        ("page", 1, "does not answer as llama.cpp"),
    ],
)
@pytest.mark.parametrize("streamed", [False, True])
def test_a_failure_gives_bounded_retries_and_a_clear_error_without_the_key(
    models, stand_in, monkeypatch, fault, tries, said, streamed
):
    monkeypatch.setenv(connection.KEY, KEY)
    engine, stand_in.fault = served_engine(stand_in.url, models.llama), lambda count: fault
    engine.server.connection.timeout = 0.2 if fault == "slow" else 60
    with pytest.raises(UserError, match=said) as raised:
        take_all(engine, start(engine)) if streamed else engine.predict([engine.prefix((5,))])
    assert len(stand_in.asked) == tries and KEY not in str(raised.value)


def test_a_passing_failure_changes_no_text(models, stand_in):
    served = dabexp.Model.connect(stand_in.url, tokenizer=models.llama, parallel=1)  # a request's tries are in a row
    expected = served.write("Hi", max_tokens=6, seed=0).text
    stand_in.fault = lambda count: [503, "cut", None][count % 3]
    assert served.write("Hi", max_tokens=6, seed=0).text == expected


@pytest.mark.parametrize("streamed", [False, True])
def test_a_server_that_comes_back_with_another_model_is_refused(models, stand_in, streamed):
    engine = served_engine(stand_in.url, models.llama)
    stand_in.fault = lambda count: None if count else setattr(stand_in, "id", "other") or 503
    with pytest.raises(UserError, match="no longer runs tiny"):
        take_all(engine, start(engine)) if streamed else engine.predict([engine.prefix((5,))])


def test_what_cannot_work_is_refused_before_any_text(models, stand_in, monkeypatch):
    def refused(said, url=stand_in.url, tokenizer=models.llama, prompt="Hi", **options):
        with pytest.raises(UserError, match=said) as raised:
            dabexp.Model.connect(url, tokenizer=tokenizer, **options).write(prompt, max_tokens=30)
        assert KEY not in str(raised.value) and not stand_in.asked

    refused("exceed the limit of 100", prompt="Hi " * 40)
    refused("must be an address such as", url=stand_in.url.removeprefix("http://"))
    refused("address alone", url=stand_in.url.replace("//", f"//me:{KEY}@"))
    refused("parallel=0", parallel=0)
    stand_in.key = KEY
    refused(f"wants its key in {connection.KEY}")
    monkeypatch.setenv(connection.KEY, f"{KEY}\nmore")
    refused("one line")
    monkeypatch.setenv(connection.KEY, f"{KEY}\n")
    stand_in.tokenizer = type(stand_in.tokenizer).from_pretrained(models.roberta)
    refused("tokens of tiny .* are not those of llama")
    for stand_in.kind in ("library", "openai"):
        refused("Ollama and OpenAI")


def test_a_run_resumes_after_a_failure_and_its_id_holds_the_model_and_no_address(
    run, models, stand_in, monkeypatch, tmp_path
):
    monkeypatch.setenv(connection.KEY, KEY)
    stand_in.key = KEY
    assert run(f"results_dir={tmp_path / 'whole'}")[0] == 0
    (whole,), needed = (tmp_path / "whole").rglob("generations.jsonl"), len(stand_in.asked)
    stand_in.asked, stand_in.fault = [], lambda count: 500 if count > needed * 3 // 4 else None
    code, out, err = run()
    assert code == 1 and "After 3 tries" in err and "Traceback" not in err and KEY not in out + err
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    with StandIn(models.llama, "llamacpp") as moved:
        assert run(url=moved.url)[0] == 0 and 0 < len(moved.asked) < needed / 2
        (resumed,) = (tmp_path / "results").rglob("generations.jsonl")
        assert resumed.read_text() == whole.read_text() and resumed.parent.name == whole.parent.name
        moved.id = "/models/other.gguf"
        assert run(url=moved.url)[0] == 0
    infos = (json.loads(path.read_text()) for path in (tmp_path / "results").rglob("run.json"))
    assert sorted(info["settings"]["model"]["source"] for info in infos) == ["other.gguf", "tiny"]


@needs_llama
def test_a_real_server_that_is_killed_or_has_other_tokens_gives_a_clear_error(models, gguf_file, tmp_path):
    other = shutil.copytree(models.llama, tmp_path / "other")
    shutil.copy(f"{models.roberta}/tokenizer.json", other)
    with llama_server("-m", gguf_file, "-np", "1") as (url, process):
        with pytest.raises(UserError, match="are not those of other"):
            dabexp.Model.connect(url, tokenizer=other)
        engine = served_engine(url, models.llama)
        engine.predict([engine.prefix((5,))])
        process.kill()
        process.wait()
        with pytest.raises(UserError, match=r"After 3 tries.* cannot be reached"):
            engine.predict([engine.prefix((6,))])


# Runs of tokens.


def test_a_greedy_run_gives_the_local_tokens_even_those_that_are_part_of_a_character(models, url, reference):
    engine, expected = served_engine(url, models.llama), greedy_tokens(reference, 40)
    assert set(expected) & set(partial_characters(engine.lm.tokenizer))
    assert take_all(engine, start(engine, limit=40)) == expected
    banned = [END, *expected[:3]]
    assert take_all(engine, start(engine, banned=banned)) == greedy_tokens(reference, banned=banned)
    assert take_all(engine, start(engine, banned=range(1, engine.vocabulary_size))) == [END]
    join_runs()


def test_a_run_draws_by_its_seed_from_the_tokens_that_its_sampling_keeps(models, url, reference):
    engine = served_engine(url, models.llama)
    banned = [END, *partial_characters(engine.lm.tokenizer)]
    first, again, other = (take_all(engine, start(engine, Sampling(), seed=seed)) for seed in (2**60, 2**60, 1))
    assert first == again != other and len(first) == 12
    values, likeliest = log_probabilities(reference, CONTEXT).index_fill(0, torch.tensor(banned), -torch.inf).topk(20)
    allowed = dict(zip(likeliest.tolist(), values.tolist(), strict=True))
    min_p = (values[2:4].mean() - values[0]).exp().item()
    # Each keeps three tokens, if its steps are in the right order. The heat makes them about equally likely.
    for sampling in Sampling(20, top_k=3), Sampling(20, min_p=min_p), Sampling(20, top_k=12, top_p=0.22):
        runs = [start(engine, sampling, seed=seed, limit=1, banned=banned) for seed in range(20)]
        assert {token for run in runs for token in take_all(engine, run)} == set(likeliest[:3].tolist())
        assert {draw_from(sampling.chances(allowed), seed) for seed in range(20)} == set(likeliest[:3].tolist())


@pytest.mark.parametrize("keep_logits", [False, True])
def test_a_run_tells_the_chances_of_its_tokens_only_where_it_knows_them_all(models, url, reference, keep_logits):
    engine = served_engine(url, models.llama)
    dialect, banned = engine.server.dialect, [END, *partial_characters(engine.lm.tokenizer)]
    values, tokens = log_probabilities(reference, CONTEXT).index_fill(0, torch.tensor(banned), -torch.inf).topk(3)
    expected = dict(zip(tokens.tolist(), (values / 0.5).softmax(0).tolist(), strict=True))
    narrow, wide = (
        all_sampled(engine, start(engine, sampling, limit=1, banned=banned, keep_logits=keep_logits))[0].chances
        for sampling in (Sampling(0.5, top_k=3), Sampling(20))
    )
    is_told = isinstance(dialect, dialects.LlamaCpp) or (keep_logits and isinstance(dialect, dialects.Vllm))
    assert narrow == (pytest.approx(expected, abs=2e-3) if is_told else None) and wide is None


def test_a_draft_that_keeps_its_bans_is_one_request_for_none_of_the_models_own_probabilities(models, stand_in):
    served = dabexp.Model.connect(stand_in.url, tokenizer=models.llama)
    banned = partial_characters(stand_in.tokenizer)
    reply = served.write("Hi", c.forbid(["zebra"]), max_tokens=12, banned=banned, **PLAIN)
    (body,) = stand_in.bodies
    assert reply.usage.drawn_tokens == 12 and body["post_sampling_probs"]


def drafting(url, name, sampling):
    """A chain's drafter, its empty text, and a function that answers what a coroutine of it asks."""
    engine = served_engine(url, name)
    engine.decoding = replace(engine.decoding, repetition_penalty=1.0)
    (chain,) = engine.chains("Hi", 1, 0)
    empty = Hypothesis(engine.vocabulary, engine.prefix(CONTEXT), AllOf([]))
    return Drafter(sampling, engine, chain), empty, lambda asks: finished(Scheduler(engine).run([asks]))[0]


def test_a_chain_that_retraces_its_tokens_asks_the_server_only_where_it_takes_a_new_turn(models, stand_in):
    drafter, empty, answered = drafting(stand_in.url, models.llama, Sampling(20, top_k=2))

    def draft(drafter):
        prefix = empty.prefix
        while prefix.depth < 2:
            (token,) = yield from drafter.draw(replace(empty, prefix=prefix))
            drafter.count(token)
            prefix = prefix.then(token)
        return tuple(prefix.tokens())

    drafts = {answered(draft(drafter)) for _ in range(30)}
    assert len(drafts) == 4 and [len(text) - len(CONTEXT) for text in stand_in.asked] == [0, 1]


def test_a_substitute_among_the_tokens_that_the_server_drew_from_costs_no_request(models, stand_in):
    drafter, empty, answered = drafting(stand_in.url, models.llama, Sampling(0.5, top_k=3))
    (drawn,) = answered(drafter.draw(empty))
    known = answered(drafter.candidates(empty, lambda token: token != drawn))
    assert len(stand_in.asked) == 1
    asked = answered(drafter.candidates(empty, lambda token: token not in known.tokens))
    assert len(stand_in.asked) == 2 and known.tokens == asked.tokens and known.noise == asked.noise
    assert list(map(known.drop, range(3))) == pytest.approx(list(map(asked.drop, range(3))), abs=1e-4)


def test_only_the_candidates_that_could_be_drawn_are_checked():
    likelihoods, checked = [-1.0, -9.0, -2.0, -3.0, -6.0], []
    candidates = Candidates([10, 11, 12, 13, 14], likelihoods, likelihoods, [0.0] * 5)
    assert candidates.fitting(lambda token: checked.append(token) or token != 10, min_p=0.1) == [2, 3]
    assert checked == [10, 12, 13]
    assert candidates.fitting(lambda token: token != 10, min_p=0) == [2, 3, 4, 1]


@needs_llama
def test_the_tokens_that_llama_cpp_withholds_are_those_that_it_drew(models, llama, monkeypatch):
    engine, bodies = served_engine(llama, models.llama), []
    tokenizer, stream = engine.lm.tokenizer, engine.server.connection.stream
    monkeypatch.setattr(engine.server.connection, "stream", lambda *call: bodies.append(call[1]) or stream(*call))
    whole = 0
    for seed in range(24):
        bodies.clear()
        tokens = take_all(engine, start(engine, Sampling(50), seed=seed, limit=2, banned=all_but(tokenizer, "Ã", "©")))
        drawn = httpx.post(f"{llama}/completion", json=bodies[0] | {"stream": False, "return_tokens": True}).json()
        assert len(tokens) == 2
        if drawn.get("content") == "é":
            assert tokens == drawn["tokens"] and len(bodies) == 1
            whole += 1
    assert whole


def test_a_run_keeps_the_models_own_logits(models, url, monkeypatch):
    engine, fresh = served_engine(url, models.llama), served_engine(url, models.llama)
    is_sglang = isinstance(engine.server.dialect, dialects.Sglang)
    banned = [] if is_sglang else [END, *partial_characters(engine.lm.tokenizer)]
    run = start(engine, Sampling(1 if is_sglang else 0.5, top_k=3), limit=5, banned=banned, keep_logits=True)
    prefixes, others = [engine.prefix(CONTEXT)], [fresh.prefix(CONTEXT)]
    for token in take_all(engine, run)[:-1]:
        prefixes.append(prefixes[-1].then(token))
        others.append(others[-1].then(token))
    monkeypatch.setattr(engine.server, "likeliest", None)  # so it cannot ask
    assert len(prefixes) == 5
    torch.testing.assert_close(engine.predict(prefixes), fresh.predict(others), atol=2e-3, rtol=0)


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_log_probabilities_from_after_the_samplers_are_not_taken_for_the_models(models, reference, kind):
    with StandIn(models.llama, kind) as stand_in:
        stand_in.processed_logprobs = stand_in.incremental = stand_in.deterministic = True
        engine = served_engine(stand_in.url, models.llama)
        assert len(take_all(engine, start(engine, Sampling(0.5, top_k=3, min_p=0.1), keep_logits=True))) == 12
        values, tokens = log_probabilities(reference, CONTEXT).topk(20)
        found = engine.predict([engine.prefix(CONTEXT)])[0, tokens]
        torch.testing.assert_close(found - found[0], values - values[0], atol=1e-4, rtol=0)


def test_any_tokens_log_probability_is_exact_and_a_kept_one_costs_no_request(models, url, reference, monkeypatch):
    engine, expected = served_engine(url, models.llama), log_probabilities(reference, CONTEXT)
    root, first_byte = engine.prefix(CONTEXT), engine.lm.tokenizer.convert_tokens_to_ids("Ã")
    tokens = [*expected.argsort()[:4].tolist(), first_byte, END, END]
    found = engine.lm.log_probabilities([root] * len(tokens), tokens)
    assert found == pytest.approx(expected[tokens].tolist(), abs=2e-3)
    engine.predict([root])
    monkeypatch.setattr(engine.server, "log_probability", None)
    (likeliest,) = engine.lm.log_probabilities([root], [int(expected.argmax())])
    assert likeliest == pytest.approx(expected.max().item(), abs=2e-3)


def test_a_broken_stream_resumes_from_what_arrived(models, stand_in, reference):
    engine, expected = served_engine(stand_in.url, models.llama), greedy_tokens(reference)
    events = itertools.cycle([None, None, "cut"])
    stand_in.on_token = lambda: next(events)
    assert take_all(engine, start(engine)) == expected
    assert stand_in.asked == [[*CONTEXT, *expected[:count]] for count in range(0, 12, 2)]


def test_bans_that_do_not_fit_a_request_hold_too(models, reference, monkeypatch):
    monkeypatch.setattr(dialects.Vllm, "most_bans", 3)
    banned = [END, 1, 2, 3, greedy_tokens(reference)[4]]
    with StandIn(models.llama, "vllm") as stand_in:
        engine = served_engine(stand_in.url, models.llama)
        assert take_all(engine, start(engine, banned=banned)) == greedy_tokens(reference, banned=banned)
        assert [len(body["logit_bias"]) for body in stand_in.bodies] == [3, 3]


def test_runs_beyond_the_slots_queue_and_a_closed_one_makes_room(models, stand_in, reference, monkeypatch):
    monkeypatch.setattr(connection, "_HANG_UP_SECONDS", 0.05)
    engine = served_engine(stand_in.url, models.llama, parallel=1)
    waiting, go_on = threading.Semaphore(0), threading.Event()
    stand_in.on_token = lambda: waiting.release() or go_on.wait(30)
    first, never_sent, last = (start(engine, context=context) for context in [(1,), (2,), CONTEXT])
    assert waiting.acquire(timeout=30) and first.take() is None and not first.finished and stand_in.asked == [[1]]
    never_sent.close()
    first.close()  # while the server is silent
    assert first.finished and waiting.acquire(timeout=30)
    go_on.set()
    assert take_all(engine, last) == greedy_tokens(reference) and stand_in.asked == [[1], list(CONTEXT)]
    join_runs()


@needs_llama
def test_a_run_that_follows_a_closed_one_gets_its_slot_and_its_cache(models, llama, monkeypatch):
    engine, context, timings = served_engine(llama, models.llama), tuple(range(40, 70)), []
    banned, events = [END, *partial_characters(engine.lm.tokenizer)], engine.server.connection._events

    def noted(*arguments):
        for event in events(*arguments):
            timings.extend([event["timings"]] if event["stop"] and event["tokens_predicted"] == 1 else [])
            yield event

    monkeypatch.setattr(engine.server.connection, "_events", noted)
    run = start(engine, context=context, limit=90, banned=banned)
    engine.lm.wait([run])
    run.close()
    take_all(engine, start(engine, context=context, limit=1, banned=banned))
    assert [timing["prompt_n"] for timing in timings] == [1]
    join_runs()


@needs_llama
@pytest.mark.parametrize("options", [("-np", "4"), ("-np", "4", "-kvu", "--no-cache-idle-slots"), ()], ids=str)
def test_chains_keep_their_slots_so_that_little_is_computed_twice(models, gguf_file, options):
    with llama_server("-m", gguf_file, "-c", "512", "--metrics", *options) as (url, _):
        engine, counts = served_engine(url, models.llama), [0]
        banned, system = [END, *partial_characters(engine.lm.tokenizer)], tuple(range(40, 70))

        def newly_computed():
            counts.append(
                int(re.search(r"(?m)^llamacpp:prompt_tokens_total (\d+)", httpx.get(f"{url}/metrics").text)[1])
            )
            return counts[-1] - counts[-2]

        # One after the other, so that each could take the slot of the one before.
        ends = []
        for last in range(1, 5):
            run = start(engine, context=(*system, *[last] * 20), limit=10, banned=banned)
            take_all(engine, run)
            ends.append(run.prefix)
        assert newly_computed() <= 4 * 50
        for end in ends:
            earlier = end.since(lambda node: False)[2:9:3]
            engine.lm.log_probabilities(earlier, [33] * 3)
            engine.predict([earlier[0].then(33)])
            take_all(engine, engine.lm.start(earlier[0], GREEDY, seed=0, limit=3, banned=banned, keep_logits=False))
        if options:
            assert newly_computed() == 4 * 5  # one token for each request
        else:  # it clears idle slots, and is left to choose them once it has computed the system prompt again
            assert newly_computed() <= 4 * 5 + len(system) + 4 * 30


def test_samples_spread_over_free_slots_and_a_later_context_reuses_the_most_alike(models, stand_in):
    engine = served_engine(stand_in.url, models.llama)
    engine.predict([engine.prefix((9, 9))])
    for length in range(4):
        engine.predict([functools.reduce(Prefix.then, [token] * length, engine.prefix((5,))) for token in (1, 2, 3, 4)])
    slots = {tuple(body["prompt"]): body["id_slot"] for body in stand_in.bodies}
    assert len({slots[5, token, token] for token in (1, 2, 3, 4)} - {slots[9, 9]}) == 3
    assert list(slots.values()).count(slots[9, 9]) == 1
    engine.batch([])
    engine.predict([engine.prefix((9, 9, 8))])
    assert stand_in.bodies[-1]["id_slot"] == slots[9, 9]


# Which model, and how long a text.


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_server_with_a_lora_must_be_told_which_model_to_run(models, kind):
    with StandIn(models.llama, kind) as stand_in:
        stand_in.more_cards = [{"id": "alias", "root": "tiny"}]
        base = served_engine(stand_in.url, models.llama).server
        stand_in.more_cards = [{"id": "poet", "root": "/adapters/poet", "parent": "tiny", "max_model_len": None}]
        base.require_same_model()
        with pytest.raises(UserError, match=r"several models.*served_name.*tiny, poet"):
            served_engine(stand_in.url, models.llama)
        with pytest.raises(UserError, match=r"served_name=bard is unknown.*tiny, poet"):
            served_engine(stand_in.url, models.llama, served_name="bard")
        dabexp.Model.connect(stand_in.url, tokenizer=models.llama, served_name="poet")
        engine = served_engine(stand_in.url, models.llama, served_name="poet")
        engine.predict([engine.prefix(CONTEXT)])
        take_all(engine, start(engine))
        assert [body["lora_path" if kind == "sglang" else "model"] for body in stand_in.bodies] == ["poet", "poet"]
        assert engine.server.identity != base.identity and engine.server.limit == base.limit


@needs_llama
def test_llama_cpp_in_router_mode_runs_the_named_model(models, gguf_file, reference, tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "cache"))
    shutil.copy(gguf_file, tmp_path / "wanted.gguf")
    (tmp_path / "other.gguf").write_text("not a model")
    with llama_server("--models-dir", tmp_path) as (url, _):
        with pytest.raises(UserError, match="several models"):
            served_engine(url, models.llama)
        engine = served_engine(url, models.llama, served_name="wanted")
        assert take_all(engine, start(engine)) == greedy_tokens(reference)
        assert engine.predict([engine.prefix(CONTEXT)]).argmax() == log_probabilities(reference, CONTEXT).argmax()


@needs_llama
def test_texts_that_overflow_a_shared_context_give_one_clear_error(models, gguf_file):
    with llama_server("-m", gguf_file, "-c", "256") as (url, _):
        client = connection.Connection(url, timeout=60)
        # In one request, so that they are sure to run together.
        body = {"prompt": [[first] * 30 for first in range(1, 5)], "n_predict": 90, "grammar": "root ::= [a-z]{200}"}
        with pytest.raises(UserError, match="together do not fit"):
            client.send("/completion", body)
        stream = client.stream("/completion", body | {"stream": True}, connection.StreamSocket())
        with pytest.raises(UserError, match="together do not fit"), stream as events:
            list(events)
        assert client.failures == 0


def test_sglang_is_sent_no_prompt_that_it_would_refuse(models):
    with StandIn(models.llama, "sglang") as stand_in:
        stand_in.limit = 16
        served = dabexp.Model.connect(stand_in.url, tokenizer=models.llama)
        room = 10 - len(stand_in.tokenizer.encode("Hi"))
        with pytest.raises(UserError, match="exceed the limit of 10"):
            served.generate("Hi", None, "greedy", samples=1, length=room + 1, chat=False)
        assert not stand_in.asked
        assert len(served.generate("Hi", None, "greedy", samples=1, length=room, chat=False).iloc[0]["tokens"]) == room


@pytest.mark.parametrize("family", ["mistral3", "qwen2_5_vl", "qwen3_vl", "mllama"])
def test_a_model_that_also_reads_images_is_served_without_a_warning(
    models, stand_in, family, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(tf.logging.get_logger(), "propagate", True)
    text_config = DECODER | {"vocab_size": len(stand_in.tokenizer)}
    tf.AutoConfig.for_model(family, text_config=text_config).save_pretrained(tmp_path)
    tf.AutoTokenizer.from_pretrained(models.llama, clean_up_tokenization_spaces=True).save_pretrained(tmp_path)
    caplog.clear()
    served = (dabexp.Model.connect(stand_in.url, tokenizer=name) for name in (tmp_path, models.llama))
    tables = (model.generate("Hi", None, "greedy", samples=1, length=4) for model in served)
    assert next(tables)["tokens"].tolist() == next(tables)["tokens"].tolist()
    assert "clean_up_tokenization_spaces" not in caplog.text
