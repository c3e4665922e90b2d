// Fills an LMDB database, or gets random keys from it with LMDB's default flags.
//
//   lmdb fill FOLDER KEYS
//   lmdb get FOLDER KEYS SECONDS
#include <lmdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { VALUE_BYTES = 900, BATCH = 20000 };

static void check(int status) {
    if (status) {
        puts(mdb_strerror(status));
        exit(1);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int count, char **words) {
    if (count < 4)
        return 2;
    MDB_env *environment;
    MDB_txn *transaction;
    MDB_dbi database;
    static char filler[VALUE_BYTES];
    size_t keys = strtoul(words[3], NULL, 10), number = 0;
    MDB_val key = {sizeof number, &number}, value = {sizeof filler, filler};
    int filling = count == 4;
    check(mdb_env_create(&environment));
    check(mdb_env_set_mapsize(environment, (size_t)4 << 30));
    check(mdb_env_open(environment, words[2], filling ? 0 : MDB_RDONLY, 0644));
    check(mdb_txn_begin(environment, NULL, filling ? 0 : MDB_RDONLY, &transaction));
    check(mdb_dbi_open(transaction, NULL, MDB_INTEGERKEY, &database));
    if (filling) {
        for (; number < keys; number++) {
            check(mdb_put(transaction, database, &key, &value, MDB_APPEND));
            if (number % BATCH == 0) {
                check(mdb_txn_commit(transaction));
                check(mdb_txn_begin(environment, NULL, 0, &transaction));
            }
        }
        check(mdb_txn_commit(transaction));
        return 0;
    }
    uint64_t seed = 1, gets = 0;
    double start = now(), end = start + strtod(words[4], NULL);
    for (; now() < end; gets++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        number = (seed >> 33) % keys;
        check(mdb_get(transaction, database, &key, &value));
        check(memcmp(value.mv_data, filler, sizeof filler) ? MDB_CORRUPTED : 0);
    }
    printf("%.1f ops/sec\n", (double)gets / (now() - start));
    return 0;
}
