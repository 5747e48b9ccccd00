"""The passes, in their order."""

from tf2trt_ext.convert.network import Network
from tf2trt_ext.convert.passes.convolution_folding import fold_into_convolutions
from tf2trt_ext.convert.passes.few_channels import widen_few_channels
from tf2trt_ext.convert.passes.gelu import approximate_gelus
from tf2trt_ext.convert.passes.group_norm import spell_out_group_norms
from tf2trt_ext.convert.passes.layout import delay_transposes
from tf2trt_ext.convert.passes.product_folding import fold_into_products
from tf2trt_ext.convert.passes.transposed_corners import avoid_transposed_corners
from tf2trt_ext.convert.passes.upsampled_convolution import convolve_before_upsampling


def optimise(network: Network) -> Network:
    network = delay_transposes(avoid_transposed_corners(network))
    return fold_into_products(fold_into_convolutions(network))


def spell_out(network: Network) -> Network:
    """For a network whose precisions are settled."""
    network = convolve_before_upsampling(network)
    return widen_few_channels(approximate_gelus(spell_out_group_norms(network)))
