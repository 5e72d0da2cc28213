"""The same tasks through a bare tool loop and through the runtime, judged by what happened in the world."""
