// All that the example needs from its board. Under QEMU or a debugger, semihosting supplies the console.
#pragma once

#include <stdint.h>

// Asks the debugger for a service, by Arm's semihosting interface.
int32_t board_semihost(int32_t operation, const void* argument);

void board_print(const char* text);
void board_print_number(uint32_t number);
