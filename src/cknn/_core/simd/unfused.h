/* MSVC has no flag against fused multiply-adds that keeps its optimiser on, and before version 2022
 * it fuses even under /fp:precise. So setup.py puts this file at the top of every module. */
#pragma fp_contract(off)
