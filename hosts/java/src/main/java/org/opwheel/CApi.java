package org.opwheel;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Platform;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;

/** The functions and numbers of opwheel.h, through JNA. */
final class CApi {
  static final int VERSION = 2;
  static final int OK = 0;
  private static final int SECOND_COPY = 3;

  // An opwheel_value is two longs: one of these, and the value's bits.
  static final long KIND_DEFAULT = 0;
  static final long KIND_NONE = 1;
  static final long KIND_TENSOR = 2;
  static final long KIND_INT = 3;
  static final long KIND_FLOAT = 4;
  static final long KIND_BOOL = 5;
  static final long KIND_SEED = 6;
  // Their bits point to an opwheel_items, which is two longs: a pointer and a count.
  static final long KIND_STRING = 7;
  static final long KIND_INTS = 8;
  static final long KIND_TENSORS = 9;

  private static final int RTLD_LAZY = 1;

  private CApi() {}

  static void open(Path file) {
    Map<String, Object> options = new HashMap<>();
    options.put(com.sun.jna.Library.OPTION_STRING_ENCODING, "UTF-8");
    // As System.load does. JNA would make our symbols global, and so mix two copies up.
    if (!Platform.isWindows()) options.put(com.sun.jna.Library.OPTION_OPEN_FLAGS, RTLD_LAZY);
    try {
      NativeLibrary library = NativeLibrary.getInstance(file.toString(), options);
      Object[] nothing = {};
      int status = library.getFunction("opwheel_load_status").invokeInt(nothing);
      if (status != OK && status != SECOND_COPY) {
        String why = library.getFunction("opwheel_last_error").invokeString(nothing, false);
        throw new OpWheelException(file + ": " + why);
      }
      Native.register(CApi.class, library);
    } catch (UnsatisfiedLinkError error) {
      throw new OpWheelException(
          file + " does not work with this build of torch or this system: " + error.getMessage(),
          error);
    }
  }

  static native String opwheel_last_error();

  static native int opwheel_has_gradients();

  static native int opwheel_result_count(String op);

  static native String opwheel_argument_name(String op, int index);

  static native int opwheel_call(
      String op, long[] arguments, int count, long[] results, int capacity, int[] resultCount);

  static native void opwheel_tensor_free(long tensor);

  static native void opwheel_items_free(long items);
}
