import copy

from diffusers import DDPMPipeline

import scorebound as sb

original = DDPMPipeline.from_pretrained("google/ddpm-cifar10-32")
rounded = copy.deepcopy(original)
for weight in (parameter.data for parameter in rounded.unet.parameters() if parameter.ndim > 1):
    step = weight.abs().amax(tuple(range(1, weight.ndim)), keepdim=True) / 127  # int8, for each output channel
    weight.copy_((weight / step).round() * step)
print(sb.distance(sb.from_diffusers(original), sb.from_diffusers(rounded), 8, only="paths", steps=64))
