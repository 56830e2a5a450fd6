package org.opwheel;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.engine.PtNDManager;
import java.util.List;
import java.util.Objects;

/** One call of an op. Arrays go in and come out as their handles, with no copy. */
final class Call {
  private static final int MOST_RESULTS = 8;
  /** What DJL has for the handle of an array of strings. */
  private static final long NO_TENSOR = -1;

  private final String op;
  private final Object[] arguments;
  private final long[] words;

  Call(String op, Object... arguments) {
    this.op = Objects.requireNonNull(op, "op");
    this.arguments = Objects.requireNonNull(arguments, "arguments");
    OpWheel.load();
    words = new long[2 * arguments.length];
    for (int position = 0; position < arguments.length; ++position) encode(position);
  }

  /** The results join the manager of the first argument, as those of DJL's own ops do. */
  NDList run() {
    // If that is null, the library refuses the call before a manager is needed.
    return run(arguments[0] == null ? null : ((NDArray) arguments[0]).getManager());
  }

  NDList run(NDManager manager) {
    if (manager != null && !(manager instanceof PtNDManager)) {
      throw new OpWheelException(op + ": manager must be PyTorch's, but is a " + typeOf(manager));
    }
    long[] results = new long[2 * MOST_RESULTS];
    int[] count = {0};
    if (CApi.opwheel_call(op, words, arguments.length, results, MOST_RESULTS, count) != CApi.OK) {
      throw new OpWheelException(CApi.opwheel_last_error());
    }
    while (count[0] > 0 && results[2 * count[0] - 2] == CApi.KIND_NONE) --count[0];

    NDList list = new NDList(count[0]);
    int out = Schemas.argumentsOf(op).indexOf("out");
    if (out >= 0 && out < arguments.length && arguments[out] instanceof NDArray) {
      // Its memory may be a Java buffer, which a second array on it would not keep alive.
      CApi.opwheel_tensor_free(results[1]);
      list.add((NDArray) arguments[out]);
    }
    try {
      for (int i = list.size(); i < count[0]; ++i) {
        list.add(adopt((PtNDManager) manager, results[2 * i], results[2 * i + 1]));
      }
    } finally {
      // A closed or capped manager refuses an array, which is then still ours.
      for (int i = list.size(); i < count[0]; ++i) {
        if (results[2 * i] == CApi.KIND_TENSOR) CApi.opwheel_tensor_free(results[2 * i + 1]);
      }
    }
    return list;
  }

  private static NDArray adopt(PtNDManager manager, long kind, long bits) {
    if (kind == CApi.KIND_TENSOR) return new PtNDArray(manager, bits);
    return kind == CApi.KIND_INT ? manager.create(bits) : null;
  }

  private void encode(int position) {
    Object value = arguments[position];
    if (value == null) {
      put(position, CApi.KIND_NONE, 0);
    } else if (value instanceof PtNDArray) {
      put(position, CApi.KIND_TENSOR, handleOf(position, (PtNDArray) value));
    } else if (value instanceof Long || value instanceof Integer || value instanceof Short
        || value instanceof Byte) {
      put(position, CApi.KIND_INT, ((Number) value).longValue());
    } else if (value instanceof Double || value instanceof Float) {
      put(position, CApi.KIND_FLOAT, Double.doubleToRawLongBits(((Number) value).doubleValue()));
    } else if (value instanceof Boolean) {
      put(position, CApi.KIND_BOOL, (Boolean) value ? 1 : 0);
    } else if (value instanceof OpWheel.Special) {
      put(position, value == OpWheel.Special.DEFAULT ? CApi.KIND_DEFAULT : CApi.KIND_SEED, 0);
    } else if (value instanceof NDArray) {
      throw refusal(position,
          "is a " + typeOf(value) + " of another engine; `from` on a PyTorch NDManager copies it");
    } else {
      throw refusal(position, "is a " + typeOf(value) + ", which no op takes");
    }
  }

  private void put(int position, long kind, long bits) {
    words[2 * position] = kind;
    words[2 * position + 1] = bits;
  }

  private long handleOf(int position, PtNDArray array) {
    if (array.isReleased()) throw refusal(position, "is an NDArray that has been closed");
    if (array.getHandle() == NO_TENSOR) throw refusal(position, "is an array of strings");
    return array.getHandle();
  }

  private static String typeOf(Object value) {
    return value.getClass().getName();
  }

  /** Worded as the library's own errors are. */
  private OpWheelException refusal(int position, String problem) {
    List<String> names = Schemas.argumentsOf(op);
    String argument = position < names.size() ? names.get(position) : "argument " + position;
    return new OpWheelException(Schemas.fullName(op) + ": " + argument + " " + problem);
  }
}
