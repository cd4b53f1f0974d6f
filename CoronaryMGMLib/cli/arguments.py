"""The `coronary-mgm` command's arguments."""

from __future__ import annotations

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from .. import __version__
from ..errors import CoronaryMGMError, format_error
from ..options import DEVICES, EXTENTS, GRAPH_COUNTS


def _parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", default="", metavar="PATH", help="a model file, or the folder that 'train' wrote"
    )
    parser.add_argument(
        "--device", choices=DEVICES, default="auto", help="default: a GPU if one is usable"
    )


def _add_labelling_options(parser: argparse.ArgumentParser) -> None:
    _add_model_options(parser)
    parser.add_argument(
        "--extent",
        choices=EXTENTS,
        default="whole",
        help="the whole visible tree (default), or only the artery that the view shows best",
    )
    parser.add_argument(
        "--templates",
        action="append",
        metavar="PATH",
        help="a template library in place of the bundled one; "
        "repeat to join several, with 'bundled' for that one",
    )
    parser.add_argument(
        "-m",
        "--m",
        type=int,
        choices=GRAPH_COUNTS,
        default=3,
        help="graphs matched at a time (default 3)",
    )


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "coronary-mgm",
        description="Names the coronary arteries in X-ray angiograms. "
        "Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(
        group: argparse._SubParsersAction, name: str, summary: str, out: str = "DIR"
    ) -> argparse.ArgumentParser:
        subparser: argparse.ArgumentParser = group.add_parser(
            name, help=summary, description=summary
        )
        subparser.set_defaults(command=name)
        subparser.add_argument(
            "--out",
            type=Path,
            required=name != "evaluate",
            default=Path(),
            metavar=out,
            help="the result folder" if name in ("label", "key") else "where to write",
        )
        return subparser

    dataset = "a folder in COCO form, or of images with corrected .seg.nrrd files"
    _add_labelling_options(add_command(commands, "demo", "label a synthetic angiogram"))

    summary = "compare two readers of a result folder, or one with the automatic result"
    agreement = commands.add_parser("agreement", help=summary, description=summary)
    agreement.set_defaults(command="agreement")
    agreement.add_argument("directory", type=Path, metavar="DIR", help="the result folder")
    agreement.add_argument(
        "--readers",
        nargs=2,
        metavar=("A", "B"),
        help="readers' names, 'main' or 'automatic' "
        "(default: main, with the blind reader or else with automatic)",
    )

    label = add_command(commands, "label", "label angiograms")
    key = add_command(commands, "key", "print CSV that says which file is which case in --out")
    for subparser in (label, key):
        subparser.add_argument(
            "inputs",
            nargs="+",
            type=Path,
            metavar="INPUT",
            help="a DICOM, picture, video, volume or zip file, or a folder",
        )
        subparser.add_argument(
            "--folder-studies",
            action="store_true",
            help="take each folder as one study, for files that name none",
        )
        subparser.add_argument(
            "--subjects",
            type=Path,
            metavar="TABLE",
            help="a CSV file with the columns path, subject and visit",
        )
    label.add_argument(
        "--masks",
        type=Path,
        metavar="DIR",
        help="take <stem>.png or <stem>.seg.nrrd as the vessel mask",
    )
    frames = label.add_mutually_exclusive_group()
    frames.add_argument(
        "--frame",
        type=int,
        metavar="N",
        help="the frame of a run, from 0 (default: a well-filled one at end-diastole)",
    )
    frames.add_argument(
        "--all-frames", action="store_true", help="label every filled frame of a run"
    )
    label.add_argument(
        "--pixel-mm",
        type=float,
        metavar="MM",
        help="your own calibration: the size of a pixel at the heart, for every input",
    )
    label.add_argument(
        "--catheter-french",
        type=int,
        choices=range(4, 11),
        metavar="N",
        help="calibrate on a catheter of this size, 4 to 10, where the header gives no millimetres",
    )
    label.add_argument(
        "--dicom-seg",
        action="store_true",
        help="also write a DICOM SEG, which carries the patient's identity",
    )
    label.add_argument(
        "--jobs",
        type=_parse_count,
        metavar="N",
        help="files labelled at a time (default: one for each core)",
    )
    _add_labelling_options(label)

    templates = commands.add_parser("templates", help="make template libraries").add_subparsers(
        required=True, metavar="ACTION"
    )
    build = add_command(templates, "build", "make a template library from labelled cases", "PATH")
    build.set_defaults(command="templates")
    build.add_argument(
        "dataset",
        type=Path,
        metavar="DATASET",
        help=f"{dataset}; or a library, to renew its descriptors",
    )
    _add_model_options(build)

    train = add_command(commands, "train", "train a model and its library; run it again to resume")
    train.add_argument("datasets", nargs="+", type=Path, metavar="DATASET", help=dataset)
    train.add_argument(
        "--fine-tune", action="store_true", help="start from the bundled model, or from --model"
    )
    train.add_argument(
        "--minutes", type=float, default=float("inf"), help="save and stop after this long"
    )
    train.add_argument(
        "--pretrained",
        metavar="PATH",
        action="append",
        help="an encoder's weights to start from; may be repeated",
    )
    train.add_argument(
        "--unlabelled",
        metavar="INPUT",
        action="append",
        help="angiograms for the teachers to label; may be repeated",
    )
    train.add_argument("--seed", type=int, help="default 0")
    train.add_argument(
        "--nested",
        action="store_true",
        default=None,
        help="a feature-pyramid U-Net++ in place of the U-Net",
    )
    train.add_argument(
        "--paper-features",
        action=argparse.BooleanOptionalAction,
        help="use all or none of the paper's 121 features; default: the 28 geometric ones",
    )
    steps = ("teacher-steps", "image-steps", "fold-steps", "matcher-steps")
    for name in ("teachers", *steps, "batch-groups", "phantoms", "query-views"):
        train.add_argument(f"--{name}", type=_parse_count, metavar="N", help="see docs/training.md")
    train.add_argument(
        "--folds",
        type=int,
        choices=(0, *range(2, 11)),
        metavar="N",
        help="networks for out-of-fold predictions",
    )
    _add_model_options(train)

    evaluate = add_command(
        commands, "evaluate", "print the accuracy on a data set, and draw confusion.png"
    )
    evaluate.add_argument("dataset", type=Path, metavar="DATASET", help=dataset)
    evaluate.add_argument(
        "--given-masks", action="store_true", help="name the annotated vessels, as the paper does"
    )
    evaluate.add_argument(
        "--results",
        type=Path,
        metavar="DIR",
        help="score what 'label' wrote there, and label nothing",
    )
    _add_labelling_options(evaluate)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _create_parser().parse_args(argv)
    atexit.register(gc.freeze)  # or Python would go through all of torch's objects as it exits
    try:
        return int(import_module(f".{arguments.command}", __package__).run(arguments))
    except (CoronaryMGMError, OSError) as error:
        print(f"coronary-mgm: {format_error(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("coronary-mgm: interrupted", file=sys.stderr)
        return 130
