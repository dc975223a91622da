// CUB's device-wide and segmented reductions behind one C function, for compare.py.
#include <cstdint>
#include <string_view>

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>

// `rows` rows of `length` elements. With no scratch, a call only sets `scratch_bytes`.
struct Call {
  const void* input;
  void* output;
  void* scratch;
  size_t scratch_bytes;
  int64_t rows;
  int64_t length;
};

constexpr int NOT_APPLICABLE = -1;

struct RowStart {
  int64_t length;
  __host__ __device__ int64_t operator()(int64_t row) const { return row * length; }
};

template <class Wide> struct Square {
  template <class T> __host__ __device__ Wide operator()(T x) const { return Wide(x) * Wide(x); }
};

template <class Wide> struct Root {
  __host__ __device__ Wide operator()(Wide sum) const { return sqrt(sum); }
};

template <class Wide> struct Divide {
  Wide count;
  __host__ __device__ Wide operator()(Wide sum) const { return sum / count; }
};

template <class Wide> struct Add {
  __host__ __device__ Wide operator()(Wide a, Wide b) const { return a + b; }
};

auto row_starts(const Call& call) {
  return thrust::make_transform_iterator(thrust::counting_iterator<int64_t>(0), RowStart{call.length});
}

template <class In, class Out, class Op, class Value>
int reduce(Call& call, In input, Out output, Op op, Value initial) {
  if (call.rows == 1) {
    return cub::DeviceReduce::Reduce(call.scratch, call.scratch_bytes, input, output, call.length, op, initial);
  }
  auto starts = row_starts(call);
  return cub::DeviceSegmentedReduce::Reduce(call.scratch, call.scratch_bytes, input, output, call.rows, starts,
                                            starts + 1, op, initial);
}

// Sums are accumulated and written as `Wide`. An argmax writes 16 bytes or fewer, its index first.
template <class T, class Wide> int run(std::string_view op, Call& call) {
  auto input = static_cast<const T*>(call.input);
  auto wide = static_cast<Wide*>(call.output);
  // CUB knows its own plus, and loads vectors for it, but cannot mix it with halves.
  using Plus = std::conditional_t<sizeof(T) == 2, Add<Wide>, cuda::std::plus<>>;
  if (op == "sum") return reduce(call, input, wide, Plus{}, Wide{});
  if constexpr (std::is_floating_point_v<Wide>) {
    if (op == "mean") {
      auto means = thrust::make_transform_output_iterator(wide, Divide<Wide>{Wide(call.length)});
      return reduce(call, input, means, Plus{}, Wide{});
    }
    if (op == "l2") {
      auto squares = thrust::make_transform_iterator(input, Square<Wide>{});
      return reduce(call, squares, thrust::make_transform_output_iterator(wide, Root<Wide>{}), Plus{}, Wide{});
    }
  }
  if (op == "max") {
    return reduce(call, input, static_cast<T*>(call.output), cuda::maximum<>{}, cuda::std::numeric_limits<T>::lowest());
  }
  if (op == "argmax" && call.rows == 1) {
    auto index = static_cast<int64_t*>(call.output);
    return cub::DeviceReduce::ArgMax(call.scratch, call.scratch_bytes, input, reinterpret_cast<T*>(index + 1), index,
                                     call.length);
  }
  if (op == "argmax") {
    auto starts = row_starts(call);
    auto pairs = static_cast<cub::KeyValuePair<int, T>*>(call.output);
    return cub::DeviceSegmentedReduce::ArgMax(call.scratch, call.scratch_bytes, input, pairs, call.rows, starts,
                                              starts + 1);
  }
  return NOT_APPLICABLE;
}

// Sums of f32 between the `rows` + 1 `offsets`.
extern "C" int cub_segments(const int64_t* offsets, Call* call) {
  return cub::DeviceSegmentedReduce::Sum(call->scratch, call->scratch_bytes, static_cast<const float*>(call->input),
                                         static_cast<float*>(call->output), call->rows, offsets, offsets + 1);
}

extern "C" int cub_reduce(const char* op, const char* dtype, Call* call) {
  std::string_view type = dtype;
  if (type == "f16") return run<__half, float>(op, *call);
  if (type == "bf16") return run<__nv_bfloat16, float>(op, *call);
  if (type == "f32") return run<float, float>(op, *call);
  if (type == "f64") return run<double, double>(op, *call);
  if (type == "u8") return run<uint8_t, int64_t>(op, *call);
  return NOT_APPLICABLE;
}
