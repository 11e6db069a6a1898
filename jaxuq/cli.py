"""The command line: a thin layer over `jaxuq.radio`. Only a command that runs imports JAX."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxuq
from jaxuq.core.cache import keep_compiled_programs
from jaxuq.core.choices import MODELS, RADIO_METHODS
from jaxuq.core.files import check_folder

app = typer.Typer(
    help="Radio images with error bars that hold.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Out = Annotated[Path, typer.Option(metavar="DIR", help="Folder for the images and the summary.")]
Alpha = Annotated[float, typer.Option(help="Fraction of pixels that the intervals may miss.")]
Seed = Annotated[int, typer.Option(help="Seed of all random numbers.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output in DIR.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]


@app.command()
def image(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Calibrated UVFITS, Measurement Sets or UVH5."),
    ],
    out: Out,
    size: Annotated[int | None, typer.Option(help="Pixels a side.  [default: automatic]")] = None,
    cell: Annotated[
        str | None, typer.Option(help="Pixel size, such as 0.3mas.  [default: automatic]")
    ] = None,
    alpha: Alpha = 0.1,
    method: Annotated[
        str, typer.Option(help=f"One of {', '.join(RADIO_METHODS)}.")
    ] = RADIO_METHODS[0],
    beam: Annotated[
        str | None,
        typer.Option(help="Restoring beam, such as 1mas or 2mas,1mas,-7deg.  [default: fitted]"),
    ] = None,
    robust: Annotated[
        float | None, typer.Option(help="Briggs weighting of the beam.  [default: natural]")
    ] = None,
    skies: Annotated[
        list[Path] | None,
        typer.Option(help="FITS file or folder of skies to calibrate on; may be repeated."),
    ] = None,
    field: Annotated[str | None, typer.Option(help="Source to image, by name or number.")] = None,
    column: Annotated[
        str | None, typer.Option(help="Of a Measurement Set.  [default: CORRECTED_DATA or DATA]")
    ] = None,
    windows: Annotated[str | None, typer.Option(help="Spectral windows, such as 0,2.")] = None,
    channels: Annotated[
        str | None, typer.Option(help="Of each window, such as 4:60, without the last.")
    ] = None,
    center: Annotated[
        str | None,
        typer.Option(metavar="RA,DEC", help="Such as 12h30m49s,12d23m28s.  [default: the field's]"),
    ] = None,
    primary_beam: Annotated[
        str | None, typer.Option(help="Its width, such as 1deg, or the dish's, such as 13.5m.")
    ] = None,
    spectral_index: Annotated[float, typer.Option(help="Of the whole sky, to correct for.")] = 0.0,
    gain_error: Annotated[
        float, typer.Option(help="Rms error of the antennas' gains to allow for, such as 0.02.")
    ] = 0.0,
    samples: Annotated[int, typer.Option(metavar="K", help="Also write a cube of K draws.")] = 0,
    regions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="DS9 or CRTF regions, for a table of their fluxes."),
    ] = None,
    trust_weights: Annotated[
        bool, typer.Option("--trust-weights", help="Take the weights as 1 / variance.")
    ] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Image visibility files, with calibrated error bars."""
    job = lambda: jaxuq.radio.image(
        paths,
        size=size,
        cell=cell,
        alpha=alpha,
        method=method,
        beam=beam,
        robust=robust,
        skies=skies or None,
        samples=samples,
        regions=regions,
        field=field,
        column=column,
        windows=windows,
        channels=channels,
        center=center,
        primary_beam=primary_beam,
        spectral_index=spectral_index,
        gain_error=gain_error,
        trust_weights=trust_weights,
        seed=seed,
        progress=not quiet,
    )
    _run(job, out, overwrite, samples > 0, regions is not None, primary_beam is not None)


@app.command()
def info(file: Annotated[Path, typer.Argument(help="UVFITS, a Measurement Set or UVH5.")]) -> None:
    """Say what a visibility file holds."""
    with _plain_errors():
        typer.echo(jaxuq.radio.info(file))


@app.command()
def demo(
    out: Out = Path("jaxuq-demo"),
    alpha: Alpha = 0.1,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Image a simulated observation, and check the error bars against its truth."""
    _run(lambda: jaxuq.radio.demo(alpha=alpha, seed=seed, progress=not quiet), out, overwrite)


@app.command()
def train(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(MODELS)}.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for the model and checkpoints.")],
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", envvar="JAXUQ_DATA", help="The public images that some models need."
        ),
    ] = None,
    length: Annotated[float, typer.Option(help="Factor on the number of steps.")] = 1.0,
    quiet: Quiet = False,
) -> None:
    """Train a shipped model anew. The same command resumes."""
    with _plain_errors():
        from jaxuq.recipes import train_model  # needs the optional packages

        keep_compiled_programs()
        path = train_model(name, out, data=data, length=length, progress=not quiet)
    typer.echo(f"Wrote {path}; open it with jaxuq.load.")


def _run(job: Callable[[], Any], out: Path, overwrite: bool, *extras: bool) -> None:
    from jaxuq.radio.sky_image import files

    with _plain_errors():
        check_folder(out, files(*extras), overwrite)
        keep_compiled_programs()
        result = job()
        result.write(out, overwrite=overwrite)
    typer.echo(f"{result}\n\nWrote {out / 'summary.png'} and the FITS images beside it.")


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    from jax.errors import JaxRuntimeError

    failures = JaxRuntimeError, jaxuq.MethodFailed
    try:
        yield
    except (OSError, ValueError, ImportError, MemoryError, *failures) as error:
        typer.echo(f"jaxuq: {' '.join(str(error).split()) or 'out of memory'}", err=True)
        raise typer.Exit(1) from None
