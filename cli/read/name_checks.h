/* What the names of any format say about slips in the file. */
#ifndef CLI_READ_NAME_CHECKS_H
#define CLI_READ_NAME_CHECKS_H

#include "read/format.h"

/* Refuses a gene without a name, warns of odd names, and makes them unique. */
void check_names(input *in);

#endif
