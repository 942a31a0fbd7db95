"""Random rooms, studios and open country, with their lights and some views of each."""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from training.renders.draws import Draws, Vector
from training.renders.geometry import (
    FACING,
    LARGE_SHAPES,
    NODE,
    SHAPE,
    SMALL_SHAPES,
    UPRIGHT,
    Form,
    Shapes,
    pointing,
    turned,
)
from training.renders.materials import MATERIAL, MATERIALS, Materials
from training.renders.objects import Builder

LIGHTS, VIEWS = 8, 10
LIGHT = np.dtype(
    [
        ("kind", "i4"),
        *[(name, "f4", 3) for name in ("centre", "across", "down")],
        ("radius", "f4"),
        ("radiance", "f4", 3),
    ]
)
SCENE = np.dtype(
    [
        ("large_nodes", NODE, LARGE_SHAPES),
        ("small_nodes", NODE, SMALL_SHAPES),
        ("large", SHAPE, LARGE_SHAPES),
        ("small", SHAPE, SMALL_SHAPES),
        ("materials", MATERIAL, MATERIALS),
        ("lights", LIGHT, LIGHTS),
        *[(name, "i4") for name in ("light_count", "sun", "sky", "sky_photo")],
        ("sky_colour", "f4", 3),
        ("sky_contrast", "f4"),
    ]
)
VIEW = np.dtype(
    [
        ("scene", "i4"),
        ("seed", "u4"),
        *[(name, "f4", 3) for name in ("eye", "ahead", "right", "down")],
        ("aperture", "f4"),
        ("filter_width", "f4"),
        ("sampling", "i4"),
        ("most_bounces", "i4"),
        ("brightest", "f4"),
        ("least_roughness", "f4"),
        ("guide_roughness", "f4"),
        ("emitter_albedo", "f4"),
    ]
)
_NOWHERE = np.zeros(3)


class LightKind(IntEnum):
    BULB, PANEL, SUN, SKY = range(4)


def make_scene(seed: int, photo_count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """A SCENE and its VIEWs, whose `scene` the caller numbers."""
    maker = _SceneMaker(Draws(seed), photo_count)
    if maker.rng.chance(0.66):
        maker.room()
    else:
        maker.open_air()
    maker.furnish()
    return maker.finish(), np.array([maker.view() for _ in range(VIEWS)], VIEW)


class _SceneMaker:
    def __init__(self, rng: Draws, photo_count: int) -> None:
        self.rng, self.shapes, self.materials = rng, Shapes(), Materials(rng, photo_count)
        self.build = Builder(rng, self.shapes, self.materials)
        self.lights: list[tuple[Any, ...]] = []
        self.scene = np.zeros((), SCENE)
        self.scene["sun"] = self.scene["sky"] = -1
        self.scene["sky_photo"] = rng.randrange(photo_count)
        self.half_size = np.array(
            [rng.uniform(1.6, 4.5), rng.uniform(1.2, 2), rng.uniform(1.6, 4.5)]
        )

    def room(self) -> None:
        rng, shapes, (width, height, depth) = self.rng, self.shapes, self.half_size
        walls, trim = self.materials.painted(0.5), self.materials.painted(0.3)
        shapes.add(Form.SHEET, (0, 0, 0), (width, 1e-3, depth), self.materials.painted(2))
        shapes.add(Form.SHEET, (0, 2 * height, 0), (width, 1e-3, depth), rng.choice([walls, trim]))
        [lighting] = rng.choices(["daylight", "bright windows", "lamps"], [4, 3, 3])
        glazed = 0 if lighting == "lamps" else rng.choice([1, 1, 2])
        for side in range(4):
            length, away = (width, depth) if side % 2 == 0 else (depth, width)
            with shapes.at((0, height, 0), turned(side * math.pi / 2)), shapes.at((0, 0, -away)):
                paint = walls if rng.chance(0.8) else self.materials.painted()
                if side < glazed:
                    self._windows(length, height, paint, trim, lighting == "bright windows")
                else:
                    self._wall(length, height, paint)
                for y in [-height, height, -0.3][: rng.randint(0, 3)]:
                    size = length, rng.log_uniform(0.02, 0.15), rng.log_uniform(0.008, 0.06)
                    shapes.box((0, y, 0), size, trim, self.build.bevel())
        for z in np.linspace(-depth, depth, rng.choice([0, 0, 0, 5, 9])):
            shapes.box((0, 2 * height, z), (width, 0.1, 0.06), trim)
        if lighting == "daylight":
            self._sky(rng.log_uniform(1.5, 8), sunny=rng.chance(0.7))
        for _ in range(rng.randint(1, 4) if lighting == "lamps" else rng.choice([0, 0, 0, 1])):
            self._lamp()

    def open_air(self) -> None:
        rng = self.rng
        self.half_size[::2] *= rng.uniform(0.4, 1)
        reach = rng.choice([4, 8, 60])
        if rng.chance(0.9):
            self.shapes.add(
                Form.SHEET, (0, 0, 0), (reach, 1e-3, reach), self.materials.painted(1.5)
            )
        for _ in range(rng.randint(0, 2)):
            with self.shapes.at((0, 1.5, 0), turned(rng.angle())), self.shapes.at((0, 0, -4)):
                self._wall(rng.uniform(2, 6), 1.5, self.materials.painted())
        if rng.chance(0.5):
            self._sky(rng.log_uniform(0.2, 1), sunny=rng.chance(0.6))
            return
        self.scene["sky_colour"] = rng.tint(0.2) * rng.choice([0, 0.01, 0.05, 0.2])
        for _ in range(rng.randint(1, 3)):
            toward = rng.direction() * (1, 0.5, 1) + (0, 0.8, 0)
            size = rng.log_uniform(0.05, 1.5)
            self._panel(toward * 4, size, size, pointing(toward), rng.log_uniform(1, 6) / size**2)

    def _wall(self, length: float, height: float, paint: int) -> None:
        self.shapes.add(Form.SHEET, (0, 0, 0), (length, 1e-3, height), paint, FACING)
        for _ in range(self.rng.randint(0, 3)):
            place = self.rng.signed(length * 0.8), self.rng.signed(0.4), self.rng.uniform(0, 0.02)
            with self.shapes.at(place):
                self.build.hanging()

    def _windows(self, length: float, height: float, paint: int, trim: int, glow: bool) -> None:
        rng, shapes, count = self.rng, self.shapes, self.rng.randint(1, 3)
        bars = rng.uniform(0.2, 0.75), rng.uniform(0.25, 0.6)
        wall = (0, 0, 0), (length, 1e-3, height), paint, FACING
        shapes.add(Form.SHEET, *wall, holes=(count, 1), bars=bars)
        across, up = length / count * (1 - bars[0]), height * (1 - bars[1])
        panes, slats = (
            (rng.randint(1, 4), rng.randint(1, 4)),
            rng.choice([0, 0, rng.randint(8, 40)]),
        )
        radiance, cover = rng.log_uniform(2, 8) / (across * up * count), rng.uniform(0.2, 0.7)
        for x in length * ((2 * np.arange(count) + 1) / count - 1):
            with shapes.at((x, 0, 0)):
                self.build.frame(across - 0.02, up - 0.02, trim)
                opening = (across, 1e-3, up), trim, FACING
                shapes.add(Form.SHEET, (0, 0, -0.02), *opening, holes=panes, bars=(0.07, 0.07))
                if slats:
                    shapes.add(
                        Form.SHEET, (0, 0, 0.07), *opening, holes=(1, slats), bars=(0, cover)
                    )
                elif rng.chance(0.3):
                    cloth = self.materials.painted(folds=rng.uniform(0.4, 1.5))
                    shapes.add(Form.SHEET, (across, 0, 0.12), (0.3, 1e-3, height), cloth, FACING)
                if glow:
                    self._panel((0, 0, -0.08), across + 0.1, up + 0.1, FACING, radiance)

    def _sky(self, brightness: float, sunny: bool) -> None:
        rng = self.rng
        self.scene["sky_colour"] = rng.tint(0.2) * brightness
        self.scene["sky_contrast"] = rng.choice([0, 0.1, rng.random()])
        if not sunny or rng.chance(0.7):
            self.scene["sky"] = len(self.lights)
            self.lights.append((LightKind.SKY, (0, 1, 0), _NOWHERE, _NOWHERE, 0, _NOWHERE))
        if sunny:
            toward = np.array([rng.signed(1), rng.uniform(0.15, 1), -1])  # beyond the first windows
            sine = rng.log_uniform(0.004, 0.1)
            radiance = rng.tint(0.2) * brightness * rng.log_uniform(0.4, 4) / sine**2
            self.scene["sun"] = len(self.lights)
            toward /= math.hypot(*toward)
            self.lights.append((LightKind.SUN, toward, _NOWHERE, _NOWHERE, sine, radiance))

    def _panel(
        self, centre: ArrayLike, across: float, down: float, rotation: Vector, brightness: float
    ) -> None:
        shapes, radiance = self.shapes, self.rng.tint(0.2) * brightness
        axes = shapes.rotation @ rotation
        light = shapes.to_world(centre), axes[:, 0] * across, axes[:, 2] * down, 0, radiance
        self._emit(Form.SHEET, centre, (across, 1e-3, down), rotation, (LightKind.PANEL, *light))

    def _emit(
        self, form: Form, centre: ArrayLike, size: ArrayLike, turn: Vector, light: tuple[Any, ...]
    ) -> None:
        number = len(self.lights) if len(self.lights) < LIGHTS else -1
        self.shapes.add(form, centre, size, self.materials.emitter(light[-1]), turn, light=number)
        self.lights += [light] * (number >= 0)

    def _lamp(self) -> None:
        rng, shapes, top = self.rng, self.shapes, 2 * self.half_size[1]
        place, power = self._place(), rng.log_uniform(0.5, 4)
        if rng.chance(0.35):
            across, down = rng.log_uniform(0.05, 0.8), rng.log_uniform(0.03, 0.8)
            place[1] = top - 0.12
            self._panel(place, across, down, UPRIGHT, power / (across * down))
            return
        place[1], radius = rng.uniform(1.2, top - 0.3), rng.log_uniform(0.015, 0.12)
        radiance = rng.tint(0.3) * power / (2 * radius**2)
        bulb = LightKind.BULB, place, _NOWHERE, _NOWHERE, radius, radiance
        self._emit(Form.SPHERE, place, radius, UPRIGHT, bulb)
        fitting, end = self.materials.any(), rng.choice([0, top])
        with shapes.at(place):
            shapes.wire([(0.13, 0, 0), (0.13, end - place[1], 0)], 0.012, fitting)
            if rng.chance(0.7):
                axis = rng.choice([np.array([0, 1, 0]), rng.direction()]) * rng.uniform(0.08, 0.2)
                radii = rng.uniform(0.15, 0.35), rng.uniform(0.03, 0.2)
                shapes.rod(-axis, axis, radii, fitting, Form.TUBE)

    def _place(self) -> Vector:
        return self.half_size * (self.rng.signed(0.85), 0, self.rng.signed(0.85))

    def furnish(self) -> None:
        rng, shapes = self.rng, self.shapes
        wanted = len(shapes.records) + rng.uniform(0.1, 0.9) * SMALL_SHAPES
        for _ in range(round(self.half_size[0] * self.half_size[2] * rng.uniform(1, 3)) + 3):
            angle = rng.randrange(4) * math.pi / 2 if rng.chance(0.6) else rng.angle()
            if len(shapes.records) < wanted:
                with shapes.at(self._place(), turned(angle), rng.log_uniform(0.7, 1.3)):
                    self.build.anything()
        # Tiny lights are the true highlights that must not be taken for fireflies.
        if rng.chance(0.2):
            spark = self.materials.emitter(rng.tint(0.6) * rng.log_uniform(3, 100))
            for _ in range(rng.randint(5, 60)):
                centre = rng.choice(shapes.records)[0] + rng.direction() * 0.3
                shapes.add(Form.SPHERE, centre, rng.log_uniform(0.003, 0.02), spark)

    def finish(self) -> NDArray[Any]:
        for name, value in self.shapes.hierarchies().items():
            self.scene[name] = value
        self.scene["materials"], self.scene["light_count"] = self.materials.table, len(self.lights)
        self.scene["lights"][: len(self.lights)] = self.lights
        return self.scene

    def view(self) -> tuple[Any, ...]:
        """A crop of a picture some 500 to 4,000 pixels wide."""
        rng = self.rng
        eye = self._place() * 1.12 + (0, rng.uniform(0.7, 2.1), 0)
        subjects = [rng.choice(self.shapes.records)[0] for _ in range(2)]
        ahead = max((each - eye for each in subjects), key=lambda each: math.hypot(*each))
        span = math.hypot(*ahead) * (
            rng.uniform(0.2, 0.6) if rng.chance(0.65) else rng.log_uniform(0.03, 0.2)
        )
        ahead = ahead + rng.direction() * span * rng.random()
        right = np.cross(ahead, (0, 1, 0) + rng.direction() * rng.choice([0.001, 0.001, 0.3]))
        down = np.cross(ahead, right)
        return (
            0,
            rng.getrandbits(32),
            eye,
            ahead,
            *(each * span / math.hypot(*each) for each in (right, down)),
            span * rng.log_uniform(0.01, 0.15) * rng.chance(0.12),  # the aperture
            rng.choice([0, 0, 1, rng.uniform(0.5, 1.5)]),  # the filter's width
            rng.choice([0, 0, 0, 1, 2, 2]),  # the sampling
            rng.choice([1, 2, 3, 4, 4, 6, 6, 8]),  # the most bounces
            rng.choice([1e9, rng.log_uniform(3, 100)]),  # the brightest sample
            rng.choice([0, rng.uniform(0.05, 0.3)]),  # the least roughness
            rng.choice([0, 0, 0, 0.01, 0.08, 0.08]),  # the guides' roughness
            rng.choice([0, 0, 1]),  # the emitters' albedo
        )
