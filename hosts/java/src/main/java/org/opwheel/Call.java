package org.opwheel;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.engine.PtNDManager;
import com.sun.jna.Pointer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Objects;

/** One call of an op. */
final class Call {
  private final String op;
  private final Object[] arguments;
  private final Signature signature;
  /** The results' tensors that no manager has yet, in order. */
  private final Deque<Long> unclaimed = new ArrayDeque<>();
  private NDManager manager;

  Call(String op, Object... arguments) {
    this.op = Objects.requireNonNull(op, "op");
    this.arguments = Objects.requireNonNull(arguments, "arguments");
    OpWheel.load();
    signature = Signature.of(op);
  }

  /** Without this, the results join that of the first array, as those of DJL's own ops do. */
  Call into(NDManager manager) {
    if (!(manager instanceof PtNDManager)) {
      throw new OpWheelException(
          op + ": manager must be PyTorch's, but is a " + Arguments.typeOf(manager));
    }
    this.manager = manager;
    return this;
  }

  /**
   * Each result is an NDArray, an NDList, a Long, a Double, a Boolean, a String, a long[] or null.
   */
  Object[] run() {
    int count = signature.resultCount;
    long[] words = new long[2 * count + 2];
    try (Arguments given = new Arguments(signature, arguments)) {
      if (CApi.opwheel_call(op, given.words, arguments.length, words, count, null) != CApi.OK) {
        throw new OpWheelException(CApi.opwheel_last_error());
      }
    }
    Object[] results = new Object[count];
    try {
      for (int i = 0; i < count; ++i) results[i] = read(words[2 * i], words[2 * i + 1]);
      int out = signature.arguments.indexOf("out"), first = 0;
      boolean isWritten = out >= 0 && !signature.name.startsWith("opwheel::");
      if (isWritten && out < arguments.length && arguments[out] instanceof NDArray) {
        // Its memory may be a Java buffer, which a second array on it would not keep alive.
        CApi.opwheel_tensor_free(unclaimed.remove());
        results[first++] = arguments[out];
      }
      for (int i = first; i < count; ++i) {
        if (words[2 * i] == CApi.KIND_TENSOR) results[i] = adoptNext();
        if (words[2 * i] == CApi.KIND_TENSORS) results[i] = adoptNext((Integer) results[i]);
      }
    } finally {
      // A closed or capped manager refuses an array, which is then still ours.
      unclaimed.forEach(CApi::opwheel_tensor_free);
    }
    return results;
  }

  /** The results as {@link OpWheel#call} gives them. */
  NDList runForArrays() {
    NDList arrays = new NDList();
    for (Object result : run()) {
      if (result instanceof NDList) {
        arrays.addAll((NDList) result);
      } else {
        arrays.add(asArray(result));
      }
    }
    while (!arrays.isEmpty() && arrays.get(arrays.size() - 1) == null)
      arrays.remove(arrays.size() - 1);
    return arrays;
  }

  private NDArray asArray(Object result) {
    if (result instanceof Number) return manager().create((Number) result);
    if (result instanceof Boolean) return manager().create((boolean) (Boolean) result);
    if (result instanceof String) return manager().create((String) result);
    return result instanceof long[] ? manager().create((long[]) result) : (NDArray) result;
  }

  /** Tensors join `unclaimed`, and for a list of them this gives the count. */
  private Object read(long kind, long bits) {
    if (kind == CApi.KIND_TENSOR) unclaimed.add(bits);
    if (kind == CApi.KIND_TENSOR || kind == CApi.KIND_NONE) return null;
    if (kind == CApi.KIND_INT) return bits;
    if (kind == CApi.KIND_FLOAT) return Double.longBitsToDouble(bits);
    if (kind == CApi.KIND_BOOL) return bits != 0;
    try {
      Pointer items = new Pointer(bits), data = items.getPointer(0);
      int count = Math.toIntExact(items.getLong(Long.BYTES));
      if (kind == CApi.KIND_STRING) {
        return new String(data.getByteArray(0, count), StandardCharsets.UTF_8);
      }
      long[] longs = data.getLongArray(0, count);
      if (kind == CApi.KIND_INTS) return longs;
      for (long handle : longs) unclaimed.add(handle);
      return count;
    } finally {
      CApi.opwheel_items_free(bits);
    }
  }

  private NDArray adoptNext() {
    NDArray array = new PtNDArray((PtNDManager) manager(), unclaimed.element());
    unclaimed.remove();
    return array;
  }

  private NDList adoptNext(int count) {
    NDList arrays = new NDList(count);
    while (arrays.size() < count) arrays.add(adoptNext());
    return arrays;
  }

  private NDManager manager() {
    for (int i = 0; manager == null && i < arguments.length; ++i) {
      Object first = arguments[i];
      if (first instanceof NDList && !((NDList) first).isEmpty()) first = ((NDList) first).head();
      if (first instanceof NDArray) into(((NDArray) first).getManager());
    }
    if (manager != null) return manager;
    throw new OpWheelException(
        signature.name + ": no argument has a manager for the results; OpWheel.call takes one");
  }
}
