# Each entry becomes torch.ops.doccheck_ops.<name>.
#
# package           holds contract.check_<name>, contract.allocate_<name>, and <name> in the module
#                   of each back end
# args              in torch's schema language: `Tensor?` is optional, `Tensor(a!)` is written to
# intermediate      outputs that are kept for the backward and hidden from the caller
# backward          takes, by name, arguments and outputs of the forward and grad_<output>, and
#                   returns grad_<argument>. Without one, autograd differentiates reference.<name>
# same_gradient     arguments that get the gradient of another
# set_for_backward  a flag that autograd turns on when it records the call, so that no exported
#                   graph fixes it

clip_by_global_norm_:
  package: clip
  args: Tensor(a!)[] tensors, float clip_norm, bool? auto_skip_clip, bool torch_rule
  outputs: [norm]
  tags: [cudagraph_unsafe]

instance_norm:
  package: norm
  args: Tensor x, Tensor? weight, Tensor? bias, float eps, bool contiguous=False
  outputs: [y, saved_mean, saved_variance]
  intermediate: [saved_mean, saved_variance]
  backward: instance_norm_grad

instance_norm_grad:
  package: norm
  args: Tensor grad_y, Tensor x, Tensor? weight, Tensor saved_mean, Tensor saved_variance
  outputs: [grad_x, grad_weight, grad_bias]
  backward: instance_norm_double_grad

instance_norm_double_grad:
  package: norm
  args: >-
    Tensor grad_grad_x, Tensor grad_grad_weight, Tensor grad_grad_bias,
    Tensor grad_y, Tensor x, Tensor? weight, Tensor saved_mean, Tensor saved_variance
  outputs: [grad_grad_y, grad_x, grad_weight]

preln_layernorm_shift_partition:
  package: swin
  args: >-
    Tensor x, Tensor? residual, Tensor? weight, Tensor? bias,
    SymInt[] resolution, SymInt window_size, SymInt shift_size, float eps
  outputs: [summed, windows, mean, rstd]
  intermediate: [mean, rstd]
  backward: preln_layernorm_shift_partition_grad
  same_gradient: {residual: x}

preln_layernorm_shift_partition_grad:
  package: swin
  args: >-
    Tensor grad_windows, Tensor? grad_summed, Tensor summed, Tensor? weight, Tensor mean, Tensor rstd,
    SymInt[] resolution, SymInt window_size, SymInt shift_size
  outputs: [grad_x, grad_weight, grad_bias]

ctc_loss:
  package: ctc
  args: >-
    Tensor logits, Tensor targets, Tensor input_lengths, Tensor target_lengths,
    SymInt blank, bool allow_blank, bool normalized, bool keep_posterior
  outputs: [losses, classes, posterior, normalizers]
  intermediate: [classes, posterior, normalizers]
  backward: ctc_loss_grad
  set_for_backward: keep_posterior
  tags: [cudagraph_unsafe]

ctc_loss_grad:
  package: ctc
  args: >-
    Tensor grad_losses, Tensor logits, Tensor classes, Tensor posterior, Tensor normalizers,
    bool normalized
  outputs: [grad_logits]
