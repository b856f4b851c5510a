// The geometry of a convolution or a pool, as kernels/window.h takes it.
#pragma once

#include "backends/c/site.h"
#include "ops/nn/window.h"

namespace rq::c {

/// An rq_axis.
Expression axis_literal(const ops::WindowAxis& axis);

struct ImageWindow {
  /// For operand 0 of a channels-last node. Refuses three spatial axes, and numbers too large for the
  /// kernels.
  ImageWindow(const Site& site, const ops::Window& window, const Extents& kernel);
  /// A 1x1 window on a column of pixels.
  ImageWindow(int64_t pixels, int64_t channels);

  int64_t batches = 1;
  ops::WindowAxis rows{};
  ops::WindowAxis columns{};
  int64_t channels = 0;

  int64_t output_pixels() const { return rows.output * columns.output; }
  /// The address of the rq_window.
  std::string record(Site& site) const;

  /// How a kernel goes through the image, which decides how closely its result can follow its input.
  enum class Order : uint8_t {
    /// It has read all that a pixel needs when it writes any of that pixel.
    by_pixel,
    /// The same, for each channel by itself.
    by_channel,
    /// It may come back to any of the input.
    any,
  };

  /// Calls `kernel(before..., x, y, after..., first_row, end_row)` for each image of the batch, and tells the
  /// planner what that allows.
  void call(Site& site, const std::string& kernel, std::vector<Expression> before,
            const std::vector<Expression>& after, Order order, int64_t restart_cost = 0) const;
};

}  // namespace rq::c
