/* A value for each gene or cell, from a column of the input or from a file. */
#ifndef CLI_COLUMNS_H
#define CLI_COLUMNS_H

#include "read/read.h"

/* `source` is COLUMN, FILE or FILE:COLUMN, as given to `flag`. A missing value is empty. */
name_list find_column(reader *in, axis of, const char *flag, const char *source);

#endif
