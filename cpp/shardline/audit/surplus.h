#pragma once

#include "shardline/audit/drop_list.h"
