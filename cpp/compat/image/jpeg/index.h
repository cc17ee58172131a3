#include "shardline/image/jpeg/walk.h"
