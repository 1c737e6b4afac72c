import { showCaseList } from "./case_list.js";
import { showMatrix } from "./matrix.js";
import { showCauses, showRuns } from "./overview.js";
import { showTimings } from "./timings.js";

showRuns();
showCauses();
showMatrix();
showTimings();
showCaseList();
