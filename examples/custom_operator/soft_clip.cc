// soft_clip(x, limit) = limit * tanh(x / limit), as a Paddle custom operator for the CPU.
#include <cmath>
#include <cstdint>
#include <vector>

#include "paddle/extension.h"

namespace {

std::vector<paddle::Tensor> forward(const paddle::Tensor& x, double limit) {
  PD_CHECK(limit > 0, "soft_clip: the limit must be positive");
  paddle::Tensor out = paddle::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.type(), "soft_clip", ([&] {
                               const data_t* input = x.data<data_t>();
                               data_t* output = out.data<data_t>();
                               for (int64_t i = 0; i < x.numel(); ++i)
                                 output[i] = limit * std::tanh(input[i] / limit);
                             }));
  return {out};
}

std::vector<paddle::Tensor> backward(const paddle::Tensor& out, const paddle::Tensor& out_grad,
                                     double limit) {
  paddle::Tensor x_grad = paddle::empty_like(out);
  PD_DISPATCH_FLOATING_TYPES(out.type(), "soft_clip_grad", ([&] {
                               const data_t* output = out.data<data_t>();
                               const data_t* incoming = out_grad.data<data_t>();
                               data_t* outgoing = x_grad.data<data_t>();
                               for (int64_t i = 0; i < out.numel(); ++i) {
                                 const double ratio = output[i] / limit;
                                 outgoing[i] = incoming[i] * (1 - ratio * ratio);
                               }
                             }));
  return {x_grad};
}

}  // namespace

PD_BUILD_OP(soft_clip)
    .Inputs({"X"})
    .Outputs({"Out"})
    .Attrs({"limit: double"})
    .SetKernelFn(PD_KERNEL(forward));

PD_BUILD_GRAD_OP(soft_clip)
    .Inputs({"Out", paddle::Grad("Out")})
    .Outputs({paddle::Grad("X")})
    .Attrs({"limit: double"})
    .SetKernelFn(PD_KERNEL(backward));
