#include "shardline/source/walk.h"
