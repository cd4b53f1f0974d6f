"""A stateful test of one cine, labelled by the command line and corrected by two reviewers.

One reviewer uses the console and the other the panel. No saved edit is lost, every table agrees
with the others, and the command line reproduces what they saved from the pixels and corrections.
"""

import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import slicer
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from CoronaryMGMLib.anatomy import BY_SYNTAX
from CoronaryMGMLib.pipeline import orientation
from CoronaryMGMLib.reading import read_labels
from CoronaryMGMLib.scene import display, tasks
from CoronaryMGMLib.segmentation import inference
from Testing.helpers import get_point, open_session, read_result, read_table, run_cli, write_dicom

from .test_panel import answer_dialogs

PIXEL_MM = 0.5
FRAMES = st.integers(0, 1)
REVIEWERS = st.sampled_from(["console", "panel"])
# Each reviewer edits other vessels, and on each frame another one, so no two edits conflict.
OCCLUDED_SEGMENTS = {"console": ("6", "7"), "panel": ("11", "13")}
RENAMED_SEGMENTS = {"console": ("9", "10a"), "panel": ("12a", "14b")}


@dataclass(frozen=True)
class Expectation:
    """What one edit must leave in the results: an "occlusion", a "name" or a "calibration"."""

    kind: str
    frame: int = 0
    point: tuple[float, float] = (0, 0)
    value: float = 0


@dataclass
class Reviewer:
    """`history` is the undo stack. `saved` is the part of it that the directory holds."""

    history: list[Expectation] = field(default_factory=list)
    saved: list[Expectation] = field(default_factory=list)


class ReviewMachine(RuleBasedStateMachine):
    def __init__(self, context):
        super().__init__()
        self.logic, self.panel, self.context = context.logic, context.panel, context
        self.root = Path(tempfile.mkdtemp(dir=context.directory))
        self.output_directory = self.root / "out"
        self.input_path = write_dicom(self.root / "cine.dcm", context.frames)
        self.reviewers = {"console": Reviewer(), "panel": Reviewer()}
        self.closed_expectations = []
        self.run_command_line(())
        self.open_reviews()

    def open_reviews(self):
        self.console_review = self.logic.review(self.output_directory, self.input_path, reader="A")
        self.console_review.next()
        answer_dialogs(self.context.monkeypatch, self.output_directory, self.root)
        self.press("review")

    def press(self, button):
        getattr(self.panel.ui, f"{button}Button").click()
        assert not self.context.wait_until_idle().startswith("Not done")

    def click(self, result, point):
        self.context.red.click(result.plane.to_ras(np.array([point]))[0])
        assert not self.context.wait_until_idle().startswith("Not done")

    def show_frame(self, name, frame):
        """Return the reviewer's result for `frame`, labelled if need be."""
        review = self.console_review if name == "console" else self.panel.reviews.review
        display.show_frame(volume := review.case.volume, frame)
        return display.find_result(volume, frame) or tasks.run_task(
            tasks.add_frame(volume, frame, {})
        )

    def record(self, name, expectation):
        self.reviewers[name].history.append(expectation)
        if name == "panel":  # it saves after every edit
            self.reviewers[name].saved = list(self.reviewers[name].history)

    def list_saved_expectations(self):
        saved = (reviewer.saved for reviewer in self.reviewers.values())
        return [*self.closed_expectations, *(item for items in saved for item in items)]

    def find_point(self, result, syntax):
        """Return the middle of a segment that no edit has changed yet, or None."""
        labelling = result.frame_labelling
        for summary in labelling.segments:
            is_occluded = any(lesion.verdict == "occluded" for lesion in summary.lesions)
            if summary.segment.syntax == syntax and not (is_occluded or summary.pinned):
                return get_point(labelling, syntax)
        return None

    @rule(options=st.sampled_from([(), ("-m", 2), ("--frame", 0), ("--frame", 1)]))
    def run_command_line(self, options):
        arguments = self.input_path, "--out", self.output_directory, "--pixel-mm", PIXEL_MM
        assert run_cli("label", *arguments, *options) == 0

    @rule(name=REVIEWERS, frame=FRAMES)
    def record_occlusion(self, name, frame):
        result = self.show_frame(name, frame)
        if point := self.find_point(result, OCCLUDED_SEGMENTS[name][frame]):
            if name == "console":
                self.logic.recordOcclusion(result, *point)
            else:
                self.press("occlusion")
                self.click(result, point)
            self.record(name, Expectation("occlusion", frame, point))

    @rule(name=REVIEWERS, frame=FRAMES)
    def name_branch(self, name, frame):
        result, (syntax, new_syntax) = self.show_frame(name, frame), RENAMED_SEGMENTS[name]
        if point := self.find_point(result, syntax):
            if name == "console":
                self.logic.nameBranch(result, *point, new_syntax)
            else:
                self.click(result, point)
                self.panel.ui.nameBox.currentText = BY_SYNTAX[new_syntax].title
                self.press("rename")
            self.record(name, Expectation("name", frame, point, BY_SYNTAX[new_syntax].label))

    @rule()
    def calibrate(self):
        spacing = self.console_review.case.session.corrections.spacing
        pixel_mm = (spacing.mm if spacing else PIXEL_MM) + 0.02
        self.logic.setPixelSize(self.console_review.case.volume, pixel_mm)
        self.record("console", Expectation("calibration", value=pixel_mm))

    @rule(name=REVIEWERS)
    def undo(self, name):
        if history := self.reviewers[name].history:
            history.pop()
            if name == "console":
                self.logic.undo(self.console_review.result)
            else:
                self.press("undo")
                self.reviewers[name].saved = list(history)

    @rule()
    def save_console_review(self):
        self.console_review.save()
        self.reviewers["console"].saved = list(self.reviewers["console"].history)

    @rule()
    def reopen_reviews(self):
        self.close_reviews()
        self.open_reviews()

    def close_reviews(self):
        self.save_console_review()
        self.console_review.close()
        self.press("closeReview")
        self.closed_expectations = self.list_saved_expectations()
        self.reviewers = {name: Reviewer() for name in self.reviewers}

    def read_frames(self, directory):
        """Return each labelled frame's JSON data and label map."""
        key = read_result(directory, "cine")
        names = {frame: f"cine.frame{frame:04}" for frame in key["frames"]} | {key["frame"]: "cine"}
        shape = self.context.frames.shape[1:]
        return {
            frame: (
                read_result(directory, name),
                read_labels(directory / f"{name}.seg.nrrd", shape, frame),
            )
            for frame, name in names.items()
        }

    @invariant()
    def check_saved_edits(self):
        frames, expectations = (
            self.read_frames(self.output_directory),
            self.list_saved_expectations(),
        )
        pixel_mm, occlusions = PIXEL_MM, set()
        for expectation in expectations:
            if expectation.kind == "calibration":
                pixel_mm = expectation.value
                continue
            data, labels = frames[expectation.frame]
            if expectation.kind == "name":
                assert labels[tuple(np.round(expectation.point).astype(int))] == expectation.value
            else:
                (number,) = (
                    lesion["lesion"]
                    for lesion in data["lesions"]
                    if lesion["verdict"] == "occluded"
                    and np.allclose((lesion["row"], lesion["column"]), expectation.point, atol=2)
                )
                occlusions.add(number)
        for data, _ in frames.values():
            assert data["spacing"]["row_mm"] == pytest.approx(pixel_mm)
            assert {
                x["lesion"] for x in data["lesions"] if x["verdict"] == "occluded"
            } <= occlusions

    @invariant()
    def check_tables(self):
        frames = self.read_frames(self.output_directory)
        for kind, key in (("segments", "area_px"), ("lesions", "lesion")):
            actual = read_table(self.output_directory / f"{kind}.csv")
            assert {(row["frame"], row["name"], row[key]) for row in actual} == {
                (str(frame), row["name"], str(row[key]))
                for frame, (data, _) in frames.items()
                for row in data[kind]
            }
        lesions = read_table(self.output_directory / "lesions.csv")
        segments = read_table(self.output_directory / "study_segments.csv")
        assert {row["syntax"] for row in lesions if row["verdict"] == "occluded"} == {
            row["syntax"] for row in segments if row["state"] == "occluded"
        }

    @rule()
    def compare_with_command_line(self):
        """Label the pixels in a new directory that holds only the corrections."""
        directory = Path(tempfile.mkdtemp(dir=self.root))
        if (corrections := self.output_directory / "corrections").exists():
            shutil.copytree(corrections, directory / "corrections")
        options = open_session(self.input_path, self.output_directory)[0].options
        arguments = ["--pixel-mm", PIXEL_MM, "-m", options.labeller.m]
        arguments += [] if options.frame is None else ["--frame", options.frame]
        assert run_cli("label", self.input_path, "--out", directory, *arguments) == 0
        actual, expected = self.read_frames(self.output_directory), self.read_frames(directory)
        assert actual.keys() == expected.keys()
        for frame, (data, labels) in expected.items():
            np.testing.assert_array_equal(actual[frame][1], labels)
            for kind in ("segments", "lesions"):
                assert actual[frame][0][kind] == data[kind]

    def teardown(self):
        self.close_reviews()
        self.check_saved_edits()
        self.compare_with_command_line()
        slicer.mrmlScene.Clear()


@pytest.fixture
def context(red, widget, logic, panel, wait_until_idle, small, tmp_path, monkeypatch):
    widget.enter()
    return SimpleNamespace(
        red=red,
        logic=logic,
        panel=panel,
        wait_until_idle=wait_until_idle,
        frames=small[:2],
        directory=tmp_path,
        monkeypatch=monkeypatch,
    )


def test_random_work_of_two_reviewers(context, inline_worker):
    run_state_machine_as_test(
        lambda: ReviewMachine(context),
        settings=settings(max_examples=3, stateful_step_count=10, phases=[Phase.generate]),
    )


def test_two_reviewers_with_the_real_network_and_worker(context, monkeypatch):
    monkeypatch.setattr(orientation, "run_batch", inference.run_batch)  # not memoised
    machine = ReviewMachine(context)
    for step, *arguments in (
        (machine.record_occlusion, "panel", 0),
        (machine.record_occlusion, "console", 1),
        (machine.calibrate,),
        (machine.save_console_review,),
        (machine.undo, "console"),
        (machine.save_console_review,),
        (machine.name_branch, "panel", 1),
    ):
        step(*arguments)
        machine.check_saved_edits()
        machine.check_tables()
    kinds = sorted(expectation.kind for expectation in machine.list_saved_expectations())
    assert kinds == ["name", "occlusion", "occlusion"]
    machine.teardown()
