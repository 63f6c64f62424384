"""Lets Textual start on the screen that the first frame is on, without blanking it."""

from __future__ import annotations

from textual.driver import Driver

from gpuwatch.ui.first_frame import ENTER_SCREEN, FirstFrame


def taking_over(driver: type[Driver], first_frame: FirstFrame) -> type[Driver]:
    class TakingOver(driver):  # type: ignore[valid-type, misc]
        _has_taken_over = False

        def write(self, data: str) -> None:
            if data == ENTER_SCREEN and not self._has_taken_over:
                self._has_taken_over = True
                first_frame.hand_over()  # Textual reads the terminal's settings right after this
            else:
                super().write(data)

    return TakingOver
