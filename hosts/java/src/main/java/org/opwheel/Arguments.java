package org.opwheel;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.pytorch.engine.PtNDArray;
import com.sun.jna.Memory;
import com.sun.jna.Pointer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** A call's arguments as opwheel_values. Arrays go as their handles, with no copy. */
final class Arguments implements AutoCloseable {
  /** What DJL has for the handle of an array of strings. */
  private static final long NO_TENSOR = -1;
  private static final int ITEMS_BYTES = 16;

  final long[] words;
  private final Signature signature;
  private final List<Memory> lists = new ArrayList<>();

  Arguments(Signature signature, Object[] values) {
    this.signature = signature;
    words = new long[2 * values.length];
    for (int position = 0; position < values.length; ++position) encode(position, values[position]);
  }

  @Override
  public void close() {
    for (Memory list : lists) list.close();
  }

  private void encode(int position, Object value) {
    if (value == null) {
      put(position, CApi.KIND_NONE, 0);
    } else if (value instanceof NDArray) {
      put(position, CApi.KIND_TENSOR, handleOf(position, "", (NDArray) value));
    } else if (value instanceof Long || value instanceof Integer || value instanceof Short
        || value instanceof Byte) {
      put(position, CApi.KIND_INT, ((Number) value).longValue());
    } else if (value instanceof Double || value instanceof Float) {
      put(position, CApi.KIND_FLOAT, Double.doubleToRawLongBits(((Number) value).doubleValue()));
    } else if (value instanceof Boolean) {
      put(position, CApi.KIND_BOOL, (Boolean) value ? 1 : 0);
    } else if (value instanceof OpWheel.Special) {
      put(position, value == OpWheel.Special.DEFAULT ? CApi.KIND_DEFAULT : CApi.KIND_SEED, 0);
    } else if (value instanceof String) {
      byte[] text = ((String) value).getBytes(StandardCharsets.UTF_8);
      putItems(position, CApi.KIND_STRING, text.length, 1).write(ITEMS_BYTES, text, 0, text.length);
    } else if (value instanceof long[]) {
      putLongs(position, CApi.KIND_INTS, (long[]) value);
    } else if (value instanceof int[]) {
      putLongs(position, CApi.KIND_INTS, Arrays.stream((int[]) value).asLongStream().toArray());
    } else if (value instanceof NDList) {
      NDList arrays = (NDList) value;
      long[] handles = new long[arrays.size()];
      Arrays.setAll(handles, i -> handleOf(position, "[" + i + "]", arrays.get(i)));
      putLongs(position, CApi.KIND_TENSORS, handles);
    } else {
      throw signature.refusal(position, " is a " + typeOf(value) + ", which no op takes");
    }
  }

  private void put(int position, long kind, long bits) {
    words[2 * position] = kind;
    words[2 * position + 1] = bits;
  }

  private void putLongs(int position, long kind, long[] items) {
    putItems(position, kind, items.length, Long.BYTES).write(ITEMS_BYTES, items, 0, items.length);
  }

  /** Gives an opwheel_items, behind which there is room for the items. */
  private Memory putItems(int position, long kind, int count, long itemBytes) {
    Memory items = new Memory(ITEMS_BYTES + count * itemBytes);
    lists.add(items);
    items.setLong(0, Pointer.nativeValue(items) + ITEMS_BYTES);
    items.setLong(Long.BYTES, count);
    put(position, kind, Pointer.nativeValue(items));
    return items;
  }

  private long handleOf(int position, String item, NDArray array) {
    if (array == null) return 0;
    String problem = null;
    if (!(array instanceof PtNDArray)) {
      problem =
          "a " + typeOf(array) + " of another engine; `from` on a PyTorch NDManager copies it";
    } else if (array.isReleased()) {
      problem = "an NDArray that has been closed";
    } else if (((PtNDArray) array).getHandle() == NO_TENSOR) {
      problem = "an array of strings";
    }
    if (problem != null) throw signature.refusal(position, item + " is " + problem);
    return ((PtNDArray) array).getHandle();
  }

  static String typeOf(Object value) {
    return value.getClass().getName();
  }
}
