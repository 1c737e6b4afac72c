import { showCaseList } from "./case_list.js";
import { showCauses, showMatrix, showRuns } from "./overview.js";

showRuns();
showCauses();
showMatrix();
showCaseList();
