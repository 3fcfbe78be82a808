-- A dump of a corpus that commit 75c5951 wrote, with its folder renamed. Never write it again with later code.
PRAGMA application_id = 1313887558;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'npufuzz','0001_runs_findings_and_reproducers','2026-12-26 09:37:21.190088+00:00');
CREATE TABLE artifacts (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, name TEXT NOT NULL,
            text TEXT NOT NULL, PRIMARY KEY (finding_id, name));
CREATE TABLE findings (
            id TEXT PRIMARY KEY, target TEXT NOT NULL, file TEXT NOT NULL, kind TEXT NOT NULL, blame TEXT NOT NULL,
            status TEXT NOT NULL, summary TEXT NOT NULL, elements INTEGER NOT NULL, hits INTEGER NOT NULL,
            backend TEXT NOT NULL, signature TEXT NOT NULL, needs TEXT NOT NULL, evidence TEXT NOT NULL,
            conditions TEXT NOT NULL, note TEXT NOT NULL, investigated INTEGER NOT NULL, duplicate_of TEXT,
            reruns INTEGER NOT NULL, returns INTEGER NOT NULL,
            first_seen TEXT NOT NULL, last_seen TEXT NOT NULL);
INSERT INTO "findings" VALUES('f5eba6f820cc','buggy','tests/known_bugs/kernels/draft_counts.py','out-of-bounds','kernel','confirmed','read of totals[-1] by program (0, 0, 0) at draft_counts.py:36: outside a tensor of shape (1,) and strides (1,)',2,12,'emulator','_draft_counts: begin = tl.where(requests == 0, 0, tl.load(totals + requests - 1, mask=inside, other=0)): read totals','[]','it fires in Triton''s interpreter too: read of totals[-1] by program (0, 0, 0) at draft_counts.py:36: outside the tensor','[]','Reads before the start',1,NULL,5,5,'2026-12-26T09:37:47+00:00','2026-12-26T09:37:48+00:00');
CREATE TABLE history (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, key TEXT NOT NULL, at TEXT NOT NULL,
            step INTEGER NOT NULL, status TEXT NOT NULL, was TEXT, note TEXT, duplicate_of TEXT,
            decided INTEGER NOT NULL, by TEXT NOT NULL, run_key TEXT, source TEXT NOT NULL, backend TEXT NOT NULL,
            environment TEXT NOT NULL, PRIMARY KEY (finding_id, key));
INSERT INTO "history" VALUES('f5eba6f820cc','d8dd2952da82f22d','2026-12-26T09:37:47.090842+00:00',1,'new',NULL,'',NULL,0,'run 1','2026-12-26T09:37:31.880814+00:00 dc59e1e133d41b40','046d12144aaf','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
INSERT INTO "history" VALUES('f5eba6f820cc','10a4e5d083e660c3','2026-12-26T09:37:51.401649+00:00',2,'confirmed',NULL,'Reads before the start',NULL,1,'triage',NULL,'046d12144aaf','emulator','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
CREATE TABLE kept_cases (
            file TEXT NOT NULL, target TEXT NOT NULL, recipes TEXT NOT NULL, PRIMARY KEY (file, target));
INSERT INTO "kept_cases" VALUES('tests/known_bugs/kernels/draft_counts.py','buggy','[{"picks": {"B": ["low", 0], "totals": ["dense", 0], "greedy": ["dense", 0]}, "patterns": {"totals": "positions", "greedy": "positions"}, "budget": 32768, "seed": 2080346530, "settled": {"B": 1}, "constants": []}, {"picks": {"B": ["spread", 113], "totals": ["dense", 0], "greedy": ["dense", 0]}, "patterns": {"totals": "uniform", "greedy": "whole"}, "budget": 131072, "seed": 2138346022, "settled": {"B": 2}, "constants": []}, {"picks": {"B": ["uniform", 666532], "totals": ["dense", 0], "greedy": ["dense", 0]}, "patterns": {"totals": "uniform", "greedy": "negative"}, "budget": 32768, "seed": 2698282554, "settled": {"B": 168}, "constants": []}]');
CREATE TABLE reproducers (
            finding_id TEXT PRIMARY KEY REFERENCES findings(id) ON DELETE CASCADE,
            run_id INTEGER REFERENCES runs(id) ON DELETE SET NULL,
            inputs TEXT NOT NULL, fault TEXT NOT NULL, path TEXT NOT NULL, source TEXT NOT NULL, device TEXT NOT NULL,
            soc TEXT NOT NULL, environment TEXT NOT NULL, survey TEXT NOT NULL);
INSERT INTO "reproducers" VALUES('f5eba6f820cc',1,'{"inputs": {"B": 1, "totals": {"dtype": "int32", "shape": [1], "strides": [1], "offset": 0}, "greedy": {"dtype": "bool", "shape": [1], "strides": [1], "offset": 0}}, "seed": 2080346530, "derived": []}','{"kind": "out-of-bounds", "signature": "_draft_counts: begin = tl.where(requests == 0, 0, tl.load(totals + requests - 1, mask=inside, other=0)): read totals", "summary": "read of totals[-1] by program (0, 0, 0) at draft_counts.py:36: outside a tensor of shape (1,) and strides (1,)", "site": {"function": "_draft_counts", "file": "/project/tests/known_bugs/kernels/draft_counts.py", "line": 36, "text": "begin = tl.where(requests == 0, 0, tl.load(totals + requests - 1, mask=inside, other=0))"}, "details": {"access": "read", "argument": "totals", "index": -1, "program": [0, 0, 0]}}','/project/tests/known_bugs/kernels/draft_counts.py','"""Each greedy request subtracts its predecessor''s running total. Request 0 has none and tl.where throws the value away,
but the load still happens one element before the buffer; the result is right regardless.

Source: https://github.com/vllm-project/vllm-ascend/issues/16275
"""

import torch
import triton
import triton.language as tl

from fuzzer import Int, Tensor, target

KIND = "out-of-bounds"
SHOWS_ON = ("emulator",)  # A GPU faults only if the buffer happens to begin a mapping.

INPUTS = dict(
    B=Int(1, 512),
    totals=Tensor("B", "int32", low=0, high=100000),
    greedy=Tensor("B", "bool"),
)


def reference(totals, greedy):
    counts = torch.diff(totals, prepend=totals.new_zeros(1))
    return counts.masked_fill(~greedy, 0)


@triton.jit
def _draft_counts(totals, greedy, out, batch, BLOCK: tl.constexpr, FIXED: tl.constexpr):
    requests = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = requests < batch
    wanted = inside & (tl.load(greedy + requests, mask=inside, other=0) != 0)
    if FIXED:
        begin = tl.where(requests == 0, 0, tl.load(totals + tl.minimum(tl.maximum(requests - 1, 0), batch - 1)))
    else:
        begin = tl.where(requests == 0, 0, tl.load(totals + requests - 1, mask=inside, other=0))
    end = tl.load(totals + requests, mask=inside, other=0)
    tl.store(out + requests, tl.where(wanted, end - begin, 0), mask=inside)


def _launch(totals, greedy, repaired):
    batch = totals.numel()
    out = torch.empty(batch, dtype=totals.dtype, device=totals.device)
    _draft_counts[(triton.cdiv(batch, 64),)](totals, greedy, out, batch, BLOCK=64, FIXED=repaired)
    return out


@target(reference=reference, inputs=INPUTS)
def buggy(totals, greedy):
    return _launch(totals, greedy, False)


@target(reference=reference, inputs=INPUTS)
def fixed(totals, greedy):
    return _launch(totals, greedy, True)


def typical():
    return dict(totals=torch.arange(3, 27, 3, dtype=torch.int32), greedy=torch.arange(8) % 2 == 1)


def witness():
    return dict(totals=torch.ones(1, dtype=torch.int32), greedy=torch.ones(1, dtype=torch.bool))
','Ascend910B3 (emulated)','Ascend910B3','{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}','{"picture": null, "grid": {"axes": {"B": [1, 2, 63, 64, 65, 128, 129]}, "rows": ["xxxxxxx"]}}');
CREATE TABLE run_hits (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, run_key TEXT NOT NULL,
            hits INTEGER NOT NULL, PRIMARY KEY (finding_id, run_key)) WITHOUT ROWID;
INSERT INTO "run_hits" VALUES('f5eba6f820cc','2026-12-26T09:37:31.880814+00:00 dc59e1e133d41b40',12);
CREATE TABLE run_samples (
            run_id INTEGER NOT NULL REFERENCES runs(id) ON DELETE CASCADE, seconds REAL NOT NULL,
            cases INTEGER NOT NULL, coverage INTEGER NOT NULL, findings INTEGER NOT NULL);
INSERT INTO "run_samples" VALUES(1,11.14,0,0,0);
INSERT INTO "run_samples" VALUES(1,12.16,0,0,0);
INSERT INTO "run_samples" VALUES(1,13.18,0,0,0);
INSERT INTO "run_samples" VALUES(1,14.2,0,0,0);
INSERT INTO "run_samples" VALUES(1,15.21,0,0,0);
INSERT INTO "run_samples" VALUES(1,16.23,1,11,0);
INSERT INTO "run_samples" VALUES(1,17.26,1,11,0);
INSERT INTO "run_samples" VALUES(1,18.33,1,11,0);
INSERT INTO "run_samples" VALUES(1,19.34,1,11,0);
INSERT INTO "run_samples" VALUES(1,20.36,1,11,0);
INSERT INTO "run_samples" VALUES(1,21.38,1,11,0);
INSERT INTO "run_samples" VALUES(1,22.39,1,11,0);
INSERT INTO "run_samples" VALUES(1,23.4,1,11,0);
INSERT INTO "run_samples" VALUES(1,24.42,1,11,0);
INSERT INTO "run_samples" VALUES(1,25.43,1,11,0);
INSERT INTO "run_samples" VALUES(1,26.45,4,21,1);
INSERT INTO "run_samples" VALUES(1,27.47,4,21,1);
INSERT INTO "run_samples" VALUES(1,27.57,12,21,1);
CREATE TABLE run_targets (
            run_id INTEGER NOT NULL REFERENCES runs(id) ON DELETE CASCADE, file TEXT NOT NULL, name TEXT NOT NULL,
            cases INTEGER NOT NULL, elements INTEGER NOT NULL, judged REAL NOT NULL, seconds REAL NOT NULL,
            rejected TEXT NOT NULL, skipped TEXT NOT NULL, unchecked INTEGER NOT NULL, kernels TEXT NOT NULL,
            dtypes TEXT NOT NULL, ended_by TEXT NOT NULL, error TEXT, PRIMARY KEY (run_id, file, name));
INSERT INTO "run_targets" VALUES(1,'tests/known_bugs/kernels/draft_counts.py','buggy',12,2602,1.0,5.41,'{}','{}',0,'["_draft_counts"]','{"int32": {"passed": 0, "wrong": 12, "refused": 0, "unrunnable": 0, "worst_ulp": 0.0, "imprecise": 0}}','--cases',NULL);
CREATE TABLE runs (
            id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, started TEXT NOT NULL, finished TEXT,
            backend TEXT NOT NULL, seed INTEGER NOT NULL, environment TEXT NOT NULL);
INSERT INTO "runs" VALUES(1,'2026-12-26T09:37:31.880814+00:00 dc59e1e133d41b40','2026-12-26T09:37:31+00:00','2026-12-26T09:37:48+00:00','emulator',1,'{"python": "3.11.7", "platform": "Linux x86_64", "npufuzz": "0.1.0", "torch": "2.13.0+cpu", "numpy": "2.4.6", "hypothesis": "6.177.3", "device": "Ascend910B3 (emulated)", "triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "llvmlite": "0.50.0"}');
CREATE TABLE successors (
            id TEXT PRIMARY KEY, successor TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE);
INSERT INTO "successors" VALUES('370aeb95c9fd','f5eba6f820cc');
CREATE TABLE tensors (
            finding_id TEXT NOT NULL REFERENCES findings(id) ON DELETE CASCADE, name TEXT NOT NULL,
            bytes BLOB NOT NULL, PRIMARY KEY (finding_id, name));
INSERT INTO "tensors" VALUES('f5eba6f820cc','totals',X'00000000');
INSERT INTO "tensors" VALUES('f5eba6f820cc','greedy',X'00');
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
CREATE INDEX findings_by_target ON findings (file, target);
CREATE INDEX findings_by_original ON findings (duplicate_of) WHERE duplicate_of IS NOT NULL;
CREATE INDEX findings_worst_first ON findings (
            CASE status WHEN 'regressed' THEN 0 WHEN 'new' THEN 1 WHEN 'confirmed' THEN 2 ELSE 99 END = 99, CASE kind WHEN 'mismatch' THEN 0 WHEN 'out-of-bounds' THEN 1 WHEN 'race' THEN 2 WHEN 'uninitialized' THEN 3 WHEN 'input-modified' THEN 4 WHEN 'nondeterministic' THEN 5 WHEN 'crash' THEN 6 WHEN 'hang' THEN 7 WHEN 'contract' THEN 8 WHEN 'exception' THEN 9 WHEN 'compile-error' THEN 10 WHEN 'limit' THEN 11 WHEN 'imprecise' THEN 12 ELSE 99 END, CASE status WHEN 'regressed' THEN 0 WHEN 'new' THEN 1 WHEN 'confirmed' THEN 2 ELSE 99 END, hits DESC, id, kind, blame, status, backend, file, target, json_object('id', id, 'target', target, 'file', file, 'kind', kind, 'blame', blame, 'summary', summary, 'elements', elements, 'backend', backend, 'signature', signature, 'needs', json(needs), 'evidence', evidence, 'conditions', json(conditions), 'investigated', json(iif(investigated, 'true', 'false')), 'status', status, 'note', note, 'hits', hits, 'duplicate_of', duplicate_of, 'reruns', reruns, 'returns', returns));
CREATE INDEX hits_by_run ON run_hits (run_key);
CREATE VIEW run_findings AS
            SELECT id AS run_id, finding_id, hits FROM run_hits JOIN runs ON key = run_key;
CREATE INDEX reproducers_by_run ON reproducers (run_id);
CREATE INDEX history_by_original ON history (duplicate_of) WHERE duplicate_of IS NOT NULL;
CREATE INDEX successors_by_finding ON successors (successor);
CREATE INDEX samples_by_run ON run_samples (run_id);
COMMIT;
