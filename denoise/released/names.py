"""Where the names of release 0.1.0 are now. Every start reads this file, so it holds only text."""

_FUNCTIONS, _JOB = "denoise.released.functions", "denoise.released.job"

RENAMED_MODULES = {
    "denoise.backends.cpu.threads": "denoise.backends.threads",
    "denoise.backends.cpu.winograd": "denoise.released.winograd",
    "denoise.pipeline.arrays": "denoise.arrays",
}

# For each other module, its names by their present module. A renamed one is `earlier=current`.
MOVED = {
    "denoise.backends": {},
    "denoise.backends.cpu": {"denoise.released.network": "Network NetworkRunner"},
    "denoise.backends.cpu.boxes": {"denoise.backends.base": "BoxRunner=Runner"},
    "denoise.backends.cpu.convolution": {"denoise.released.winograd": "PIECE_VALUES WHOLE_PLANE"},
    "denoise.backends.cpu.images": {"denoise.backends.cpu.boxes": "store", _FUNCTIONS: "is_gray"},
    "denoise.backends.cpu.network": {"denoise.released.network": "NetworkRunner"},
    "denoise.backends.cuda.arguments": {"denoise.backends.cuda.network_kernel": "LAYER"},
    "denoise.backends.cuda.conditioning": {
        "denoise.backends.cuda.normalisation": "BLOCKS_PER_MULTIPROCESSOR EXTENT FILL GATHER "
        "KERNELS STRIDED THREADS gather"
    },
    "denoise.backends.cuda.convolution": {
        "denoise.backends.cuda.convolution": "whole_planes=whole_slices"
    },
    "denoise.backends.cuda.network": {
        "denoise.backends.cuda.network": "FEW_STEPS=FEW_KERNELS KEPT_SIZES=CACHED_SIZES"
    },
    "denoise.backends.cuda.step": {
        "denoise.backends.cuda.network_kernel": "Addresses CELL_BYTES Launcher describe_layer "
        "map_cells"
    },
    "denoise.backends.self_check": {"denoise.compiler.self_check": "TOLERANCE"},
    "denoise.backends.sources": {"denoise.backends.structs": "SOURCES"},
    "denoise.cli.command": {_FUNCTIONS: "denoise", "denoise.cli.start": "REFUSED main"},
    "denoise.graph": {},
    "denoise.graph.conditioning": {
        "denoise.graph.normalisation": "FILL_STEPS ISOLATION WORKING_LIMIT limits_of"
    },
    "denoise.graph.network": {
        "denoise.graph.levels": "CURVE_GAIN LEAST_LEVEL Levels MOST_LEVEL",
        "denoise.graph.network": "PLANE=SLICE",
        "denoise.models": "Model",
        "denoise.released.network": "FEATURE_GAIN INPUT_CHANNELS Network OUTPUT_CHANNELS "
        "SIGMA_GAIN",
    },
    "denoise.io.codecs.jpeg_segments": {_FUNCTIONS: "APP14 APPENDED"},
    "denoise.io.codecs.ome": {
        "denoise.io.codecs.imagej": "IMAGEJ_LABEL=LABEL",
        _FUNCTIONS: "sizes_from_imagej without_display_range",
    },
    "denoise.io.codecs.png_chunks": {_FUNCTIONS: "Chunk split"},
    "denoise.io.codecs.png_decompression": {_FUNCTIONS: "decompress"},
    "denoise.io.codecs.png_metadata": {_FUNCTIONS: "absorb"},
    "denoise.io.codecs.prints": {"denoise.io.codecs.muting": "muted=muted_stdout"},
    "denoise.io.formats": {_FUNCTIONS: "require"},
    "denoise.io.samples": {_FUNCTIONS: "narrow widen"},
    "denoise.models": {
        "denoise.graph.network": "WIDTH_STEP",
        "denoise.models.weights": "FORMAT_VERSION",
    },
    "denoise.pipeline": {
        "denoise.backends.base": "DeviceFullError",
        "denoise.pipeline.survey": "RUN Survey survey_image survey_sample",
        _JOB: "Job",
    },
    "denoise.pipeline.conditioning": {
        "denoise.graph.corrections": "MEAN_PASSES MEAN_RADIUS",
        "denoise.graph.normalisation": "dither",
        _FUNCTIONS: "HALO RESTORING_HALO fill_hidden find_hidden restore_means",
    },
    "denoise.pipeline.explain": {"denoise.compiler.explain": "HEADINGS", _JOB: "explain"},
    "denoise.pipeline.job": {"denoise.pipeline.executor": "Progress", _JOB: "Job"},
    "denoise.pipeline.kept": {
        "denoise.graph": "BYTES=UINT8",
        "denoise.pipeline.plan": "KEPT_JOBS=CACHED_PLANS",
        _JOB: "job",
    },
    "denoise.pipeline.survey": {
        "denoise.graph.levels": "BYTE_LEVELS",
        "denoise.graph.measurements": "FEW_COUNTS RUN=PATCH RUNS=PATCHES sample_indices",
        "denoise.statistics": "Scene=ImageStatistics Survey=Statistics THINNING "
        "survey_sample=of_sample take_sample",
        "denoise.statistics.ranges": "FILL_SPANS HDR_RATIO KNEE_QUARTILES OUTLIER_SPANS "
        "PEDESTAL_SPANS QUANTILE_VALUES TAIL",
        _FUNCTIONS: "survey_bytes survey_image",
    },
    "denoise.pipeline.wrapping": {"denoise.graph": "WrappedTile=Tile"},
}

# What classes have lost, by their present module. `members.py` defines it.
MEMBERS = {
    "denoise.backends.base": "Backend.conditioner Backend.prepare Backend.workspace",
    "denoise.backends.vulkan.filtering": "FilterRunner.shaders",
    "denoise.backends.vulkan.tiling": "Tiling.stage_planes",
    "denoise.graph.levels": "Levels.seen",
    "denoise.graph.network": "Resampling.FOLD Resampling.UNFOLD",
    "denoise.io.limits": "Limit.admit",
    "denoise.io.metadata": "Metadata.warnings",
    "denoise.models": "Model.alignment Model.halo Model.strides",
    "denoise.statistics": "ImageStatistics.may_be_flat",
}

# Parameters that were renamed.
KEYWORDS = {
    "denoise.backends.vulkan.tiling": {"Tiling.__init__": {"stage_planes": "stage_slices"}},
    "denoise.batch.memory": {
        "MemoryBudget.can_hold": {"decoded_bytes": "size"},
        "MemoryBudget.room_for": {"decoded_bytes": "size"},
    },
    "denoise.noise": {"has_clipped_noise": {"scene": "found"}, "sigma_of": {"scene": "found"}},
}
