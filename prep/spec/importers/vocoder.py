"""The config.json of HiFi-GAN, BigVGAN and the vocoders that kept their mel_spectrogram function."""

from prep.spec.importers.options import Options
from prep.spec.model import Spec

_NETWORK = """resblock* upsample_* activation snake_logscale use_tanh_at_final use_bias_at_final use_cuda_kernel
    gen_istft_* discriminator_* mpd_* mrd_* mbd_* cqtd_* use_*_instead_of_mrd resolutions use_spectral_norm"""
_TRAINING = """num_gpus batch_size learning_rate adam_* lr_decay seed segment_size num_workers dist_config
    clip_grad_norm lambda_* use_multiscale_melloss fmax_for_loss fmax_loss"""


def read(options: Options) -> Spec:
    options.ignore(f"{_NETWORK} {_TRAINING} num_freq")  # no code reads num_freq, which is often wrong
    options.take("normalize_volume", False)
    options.notes.append("The training loader also scales each clip's peak to 0.95. Inference and this spec do not.")
    return Spec.load("hifigan").replace(
        sample_rate=options.need("sampling_rate", int),
        frame_samples=options.need("win_size", int),
        hop_samples=options.need("hop_size", int),
        n_fft=options.need("n_fft", int),
        n_mels=options.need("num_mels", int),
        fmin=options.need("fmin", float),
        fmax=options.need("fmax", float | None) or "nyquist",
    )
