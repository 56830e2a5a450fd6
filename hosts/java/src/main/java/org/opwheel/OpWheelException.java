package org.opwheel;

import ai.djl.engine.EngineException;

/** No library fits or loads, or an op was given bad input. The process is unharmed. */
public final class OpWheelException extends EngineException {
  private static final long serialVersionUID = 1L;

  OpWheelException(String message) {
    super(message);
  }

  OpWheelException(String message, Throwable cause) {
    super(message, cause);
  }
}
