# Writes the source file and the header that link a plan into a program; see nncc_add_plan.

execute_process(COMMAND "${INSPECTOR}" "${BASE}.plan" --json OUTPUT_VARIABLE description
                COMMAND_ERROR_IS_FATAL ANY)
string(JSON arena_bytes GET "${description}" arena_bytes)
file(SIZE "${BASE}.plan" plan_bytes)
file(SHA256 "${BASE}.plan" digest)
string(MAKE_C_IDENTIFIER "${NAME}" symbol)
string(TOUPPER "${symbol}" macro)

file(WRITE "${BASE}.h" "#pragma once
#define ${macro}_PLAN_BYTES ${plan_bytes}
#define ${macro}_ARENA_BYTES ${arena_bytes}
#ifdef __cplusplus
extern \"C\" const unsigned char ${symbol}_plan[];
#else
extern const unsigned char ${symbol}_plan[];
#endif
")

# The digest shows a compiler cache that the plan has changed.
file(CONFIGURE OUTPUT "${SOURCE}" @ONLY CONTENT [[
__asm__("# @digest@\n"
        ".pushsection .rodata\n"
        ".balign 64\n"
        ".global @symbol@_plan\n"
        "@symbol@_plan: .incbin \"@BASE@.plan\"\n"
        ".popsection");
]])
