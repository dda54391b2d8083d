/* A definition whose name holds one of these is a template: `max_DATA` gives `max_int8` and `max_float`.
   One that is written out for a type takes the template's place. These types let an editor check the files. */

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef int16_t DATA;
typedef int8_t WEIGHT;
typedef int64_t SUM;
typedef int16_t RESULT;
typedef int32_t INDEX;
