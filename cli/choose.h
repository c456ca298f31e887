/* Choosing genes and cells by name and by expression. */
#ifndef CLI_CHOOSE_H
#define CLI_CHOOSE_H

#include "dataset.h"
#include "options.h"

void choose_data(reader *in, dataset *data, const options *chosen);

#endif
