"""A stateful test of exports and interrupted commands on two cases with the same file name."""

import os
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import slicer
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from CoronaryMGMLib.anatomy import BY_SYNTAX, SEGMENTS
from CoronaryMGMLib.reading import read_labels
from CoronaryMGMLib.scene.volumes import add_volume
from CoronaryMGMLib.storage.result_store import ResultStore
from Testing.helpers import list_case_names, read_file_contents, run_cli, save_image

from . import nodes

CASES = st.integers(0, 1)
OPTIONS = st.sampled_from([(), ("-m", 2), ("--extent", "focus")])
UNSET = -1


class ExportMachine(RuleBasedStateMachine):
    """Two patients' files are both IM1.png. The model holds each pixel's expected label."""

    def __init__(self, logic, frames, root):
        super().__init__()
        self.logic, self.frames, self.root = logic, frames, Path(tempfile.mkdtemp(dir=root))
        self.output_directory, self.shape = self.root / "out", frames[0].shape
        self.paths = [save_image(self.root / f"{n}/IM1.png", x) for n, x in enumerate(frames)]
        self.stored_labels = [np.full(self.shape, UNSET) for _ in frames]
        self.names = {}
        self.close_scene()

    def get_volume(self, case):
        return slicer.mrmlScene.GetFirstNodeByName(f"volume {case}")

    def get_result(self, case):
        results = self.logic.results(self.get_volume(case))
        return results[0] if results else self.logic.process(self.get_volume(case))

    def check_labels(self, labels, expected):
        np.testing.assert_array_equal(labels[expected != UNSET], expected[expected != UNSET])

    def run_on_case(self, case, action):
        """Run `action` on one case, and assert that the other's files are unchanged."""
        store, other = ResultStore(self.output_directory), self.names.get(1 - case)
        before = read_file_contents(self.output_directory, f"{other}.*")
        action()
        store.update_tables()  # as the next process to come would
        assert read_file_contents(self.output_directory, f"{other}.*") == before
        for name in (
            path.stem for path in self.output_directory.glob("*.json") if path.stem != other
        ):
            assert self.names.setdefault(case, name) == name

    @initialize()
    def add_initial_corrections(self):
        self.label(1, ())
        self.correct(0, 1, "12", True)

    @rule()
    def close_scene(self):
        slicer.mrmlScene.Clear()
        self.scene_labels = [np.full(self.shape, UNSET) for _ in self.frames]
        for case, frame in enumerate(self.frames):
            add_volume(frame, f"volume {case}")

    @rule(case=CASES, options=OPTIONS)
    def label(self, case, options):
        def label():
            assert run_cli("label", self.paths[case], "--out", self.output_directory, *options) == 0

        self.run_on_case(case, label)

    @rule(case=CASES, options=OPTIONS, move_count=st.integers(0, 6))
    def interrupt(self, case, options, move_count):
        calls, move = count(), os.replace

        def replace_until_interrupt(*paths):
            if next(calls) >= move_count:
                raise KeyboardInterrupt
            move(*paths)

        def label():
            with patch.object(os, "replace", replace_until_interrupt), suppress(KeyboardInterrupt):
                run_cli("label", self.paths[case], "--out", self.output_directory, *options)

        self.run_on_case(case, label)

    @rule(
        case=CASES,
        segment_index=st.integers(0, 5),
        name=st.sampled_from(["12", "9", None]),
        export=st.booleans(),
    )
    def correct(self, case, segment_index, name, export):
        """Rename a segment, or erase it."""
        result = self.get_result(case)
        drawn = [
            x
            for x in SEGMENTS
            if x.syntax
            and (node_segment := nodes.get_segment(result, x.syntax))
            and node_segment.GetName() == x.title
        ]
        if len(drawn) > 2:
            segment = drawn[segment_index % len(drawn)]
            region = nodes.get_segment_mask(result, segment.syntax)[0]
            self.scene_labels[case][region] = BY_SYNTAX[name].label if name else 0
            if name:
                self.logic.rename(result, segment.syntax, name)
            else:
                result.segmentation.GetSegmentation().RemoveSegment(segment.slicer_id)
        if export:
            self.export(case)

    @rule(case=CASES)
    def export(self, case):
        self.run_on_case(
            case, lambda: self.logic.export(self.get_result(case), self.output_directory)
        )
        expected = np.where(
            self.scene_labels[case] != UNSET, self.scene_labels[case], self.stored_labels[case]
        )
        self.scene_labels[case], self.stored_labels[case] = expected, expected.copy()

    @rule(case=CASES, extent=st.sampled_from(["whole", "focus"]))
    def apply(self, case, extent):
        result = self.logic.process(self.get_volume(case), extent=extent)
        self.check_labels(result.labelling.labels, self.scene_labels[case])

    @rule()
    def save_and_reload(self):
        nodes.save_and_reload(self.root)

    @invariant()
    def check_stored_cases(self):
        for case, name in self.names.items():
            self.check_labels(
                read_labels(self.output_directory / f"{name}.seg.nrrd", self.shape),
                self.stored_labels[case],
            )
        assert not self.names or list_case_names(self.output_directory) == sorted(
            self.names.values()
        )

    def teardown(self):
        for case in range(len(self.frames)):
            self.apply(case, "whole")


def test_nothing_is_lost(logic, small, tmp_path):
    run_state_machine_as_test(
        lambda: ExportMachine(logic, small[::2], tmp_path),
        settings=settings(max_examples=2, stateful_step_count=12, phases=[Phase.generate]),
    )
