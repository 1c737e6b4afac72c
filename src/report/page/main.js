import { showCaseList } from "./case_list.js";
import { showMatrix } from "./matrix.js";
import { showCauses, showRuns } from "./overview.js";

showRuns();
showCauses();
showMatrix();
showCaseList();
