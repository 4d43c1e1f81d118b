/* Keeps a long command from falling silent: a thread that shows the latest progress again, or else
 * the time since the last line. */
#ifndef CORE_TICKER_H
#define CORE_TICKER_H

#include <stdbool.h>

/* Runs one until the block is left. Nothing may go to standard output meanwhile. Where no thread
 * can be started, the command is only quieter. */
#define SCOPED_TICKER()                                                                            \
    __attribute__((cleanup(ticker_stop), unused)) bool ticker_started = ticker_start()

bool ticker_start(void);
void ticker_stop(const bool *started);

/* For a program that asks the user something on the terminal. */
void ticker_pause(bool paused);

#endif
