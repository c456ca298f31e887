#include "tool.h"

#include <signal.h>

TOOL_SUITE(outputs);

static const void *npy_values(const char *path, const char *type, size_t size) {
    size_t bytes = 0;
    const char *file = load(path, &bytes);
    cr_assert(bytes == 128 + GENES * GENES * size && memcmp(file, "\x93NUMPY\1\0\x76\0", 10) == 0);
    expect_words(file + 10,
                 formatted("{'descr': '%s', 'fortran_order': False, 'shape': (8, 8), }", type));
    return file + 128;
}

BACKEND_TEST(outputs, matrices_bins_and_report) {
    const char *name = backend == GPUK_CUDA ? "cuda" : "cpu";
    output_of("gpuk-pidc --infile m.tsv --outfile w.tsv --output-format npy --dump-mi-path w.tsv "
              "--dump-puc-path d_puc.npy --dump-bins bins --report r.json -q --backend %s",
              name);
    double mi[GENES * GENES], puc[GENES * GENES], edges[GENES * CELLS], *edge = edges;
    int32_t bins[GENES];
    const double *weights =
        library_weights(backend, (gpuk_network_args){.mi = mi,
                                                     .puc = puc,
                                                     .bin_counts = bins,
                                                     .bin_edges = edges,
                                                     .bin_edges_capacity = COUNT(edges)});
    const float *narrow = npy_values("w.npy", "<f4", 4);
    for (int i = 0; i < GENES * GENES; i++) cr_assert_eq(narrow[i], (float)weights[i]);
    EXPECT_CLOSE(npy_values("w_mi.npy", "<f8", 8), mi, COUNT(mi), 0);
    EXPECT_CLOSE(npy_values("d_puc.npy", "<f8", 8), puc, COUNT(puc), 0);
    cr_assert_str_eq(load("w_genes.txt", NULL), "G0\nG1\nG2\nG3\nG4\nG5\nG6\nG7\n");
    cr_assert_str_eq(load("d_genes.txt", NULL), load("w_genes.txt", NULL));

    const char *want = "";
    for (int gene = 0; gene < GENES; gene++) {
        want = formatted("%sG%d", want, gene);
        for (int i = 0; i <= bins[gene]; i++) want = formatted("%s\t%g", want, *edge++);
        want = formatted("%s\n", want);
    }
    cr_assert_str_eq(load("bins", NULL), want);

    const char *report = load("r.json", NULL);
    expect_words(report,
                 formatted("\"backend\": \"%s\",\n  \"backend_reason\": \"it was asked", name));
    expect_words(report, "\"set_aside\": [\"G5\"]");
    expect_words(report, "\"output_format\": \"npy\"");
    cr_assert(json_number(report, "compute") > 0 && json_number(report, "host") > 1e5);
    cr_assert_geq(json_number(report, "total"), json_number(report, "compute"));
}

Test(outputs, names_are_escaped) {
    save("e.csv", "g,a,b\n\"<A&\"\"\\\",0,1\nM\xFC\xC3\xBC,0,1\n\"C\\\t\"\"\",1,1\n");
    const char *run =
        "gpuk-pidc e.csv -q --method mi --discretizer binarize --top 1 --pairs-once 2>log";
    cr_assert_str_eq(output_of("%s -o -", run), "\"<A&\"\"\\\"\tM\xFC\xC3\xBC\t1\n");
    expect_words(output_of("%s -o n.dot; cat n.dot", run),
                 "\"<A&\\\"\\\\\" -- \"M\uFFFDü\" [weight=\"1\"];");
    const char *xml = output_of("%s -o n.graphml; cat n.graphml", run);
    expect_words(xml, "<node id=\"M\uFFFDü\"><data key=\"name\">M\uFFFDü</data></node>");
    expect_words(xml,
                 "<edge source=\"&#60;A&#38;&#34;\\\" target=\"M\uFFFDü\"><data key=\"weight\">1<");
    const char *json = output_of("%s -o /dev/null --report - --delim ,", run);
    expect_words(json, "\"set_aside\": [\"C\\\\ \\\"\"]");
    expect_words(output_of("gpuk-pidc m.tsv -q -o /dev/null --report - --delim tab"),
                 "\"\\u0009\"");
}

/* They are copied 16 bytes at a time. */
Test(outputs, names_of_any_length_stay_whole) {
    const char *letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const int lengths[] = {1, 15, 16, 17, 32, 33};
    for (int i = 0; i < COUNT(lengths); i++) {
        const char *first = formatted("%.*s", lengths[i], letters);
        const char *last = formatted("%.*s", lengths[COUNT(lengths) - 1 - i], letters + 1);
        save("l.csv", formatted("g,x,y\n%s,0,1\n%s,0,1\n", first, last));
        cr_assert_str_eq(output_of("gpuk-pidc l.csv -q --method mi --discretizer binarize -o -"),
                         formatted("%s\t%s\t1\n%s\t%s\t1\n", first, last, last, first));
    }
}

Test(outputs, names_that_are_not_utf8_stay_two_nodes) {
    save("e.csv", "g,a,b\nM\xFC,0,1\nM\xE4,0,1\n");
    const outcome run =
        shell("gpuk-pidc e.csv -q --method mi -o n.GraphML --discretizer binarize; cat n.GraphML");
    expect_words(run.out, "<edge source=\"M\uFFFD\" target=\"M\uFFFD-1\">");
}

Test(outputs, a_csv_has_commas_a_header_and_each_pair_once) {
    const char *run = "gpuk-pidc m.tsv -q -o e.CSV";
    cr_assert_str_eq(output_of("%s; cat e.CSV", run),
                     formatted("gene1,gene2,weight\n%s", EDGES("m.tsv --pairs-once | tr '\\t' ,")));
    output_of("seq 120 | awk '{print $1 %% 2}' >groups");
    cr_assert_str_eq(output_of("%s --groups groups; cat e.CSV", run),
                     formatted("gene1,gene2,weight,rho,p\n%s",
                               EDGES("m.tsv --groups groups --stats --pairs-once | tr '\\t' ,")));
    cr_assert_str_eq(output_of("%s --output-format tsv; cat e.CSV", run), EDGES("m.tsv"));
}

Test(outputs, a_further_gz_compresses) {
#ifdef WITH_ZLIB
    for (const char *const *name = (const char *[]){"e.csv", "e.tsv", "e.graphml", NULL}; *name;
         name++)
        output_of(
            "e=%s; gpuk-pidc m.tsv -q -o $e && gpuk-pidc m.tsv -q -o $e.gz && gunzip <$e.gz | cmp - $e",
            *name);
#else
    expect_refusal(1, "m.tsv -o e.csv.gz", "install zlib1g-dev");
#endif
}

Test(outputs, the_suffix_of_another_format_is_refused) {
    const char *cases[] = {
        "-o other.h5ad",          "-o e.XLSX",           "-o e.png --output-format dot",
        "--dump-bins other.h5ad", "--report other.h5ad", "-o e.json.gz"};
    save("other.h5ad", "data");
    for (int i = 0; i < COUNT(cases); i++)
        expect_refusal(2, formatted("m.tsv %s", cases[i]), "would not be a .");
    cr_assert_str_eq(load("other.h5ad", NULL), "data");
    expect_refusal(2, "m.tsv --regulators G1 --output-format scenic -o adj.txt",
                   "pySCENIC reads only");
    output_of(
        "gpuk-pidc m.tsv -q -o edges.top500 && gpuk-pidc m.tsv -q -o n.xml --output-format graphml");
}

Test(outputs, a_formula_follows_an_apostrophe_in_every_table) {
    save("e.csv", "g,a,b\n\"=A(1,2)\",0,1\n@B,0,1\n");
    const char *run = "gpuk-pidc e.csv -q --method mi --discretizer binarize";
    cr_assert_str_eq(output_of("%s -o - --pairs-once", run), "'=A(1,2)\t'@B\t1\n");
    cr_assert_str_eq(output_of("%s -o - --output-format csv", run),
                     "gene1,gene2,weight\n\"'=A(1,2)\",'@B,1\n");
    cr_assert_str_eq(output_of("%s -o w.npy --dump-bins bins; cut -f1 bins w_genes.txt", run),
                     "'=A(1,2)\n'@B\n'=A(1,2)\n'@B\n");
}

Test(outputs, every_folder_of_a_group_is_made) {
    output_of("seq 120 | awk '{print $1 %% 2}' >groups; "
              "gpuk-pidc m.tsv -q --groups groups --per-group -o nets/all/{group}/tsv/edges.tsv");
    cr_assert_eq(count_lines(output_of("ls nets/all/*/tsv/edges.tsv")), 2);
}

Test(outputs, no_output_replaces_an_input) {
    output_of("ln m.tsv hard.tsv; ln -s m.tsv soft.tsv; cp m.tsv kept");
    const char *cases[] = {"- -o m.tsv <m.tsv", "m.tsv -o hard.tsv", "soft.tsv -o m.tsv",
                           "m.tsv -o /dev/fd/3 3>>m.tsv", "kept --genes - -o m.tsv <m.tsv"};
    for (int i = 0; i < COUNT(cases); i++) expect_refusal(2, cases[i], "would replace the input");
    output_of("cmp m.tsv kept");
}

Test(outputs, copies_under_srun_get_a_warning) {
    setenv("SLURM_NTASKS", "4", 1);
    output_of("gpuk-pidc m.tsv -q -o e.tsv");
    setenv("SLURM_STEP_NUM_TASKS", "4", 1);
    expect_warning("m.tsv -o e.tsv", "each may write e.tsv");
}

/* The edges are more than a batch, so several threads print them. */
Test(outputs, many_edges_stay_in_order) {
    output_of(
        "awk 'NR == 1; NR > 1 {for (k = 0; k < 25; k++) print k $0}' m.tsv >big.tsv; "
        "for n in 1 3; do gpuk-pidc big.tsv --plain -q -o $n.tsv --threads $n; done; cmp 1.tsv 3.tsv");
    cr_assert_eq(count_lines(load("3.tsv", NULL)), 200 * 199);
}

Test(outputs, dot_labels_the_names_that_graphviz_reserves) {
    expect_words(output_of("sed s/^G1/%%mito/ m.tsv | gpuk-pidc - -q -o - --output-format dot"),
                 "\"%mito\" [label=\"%mito\"];");
}

Test(outputs, npy_is_named_as_by_fastpidc) {
    cr_assert_str_eq(output_of("mkdir d; for name in a b.edges; do gpuk-pidc m.tsv -q -o d/$name "
                               "--output-format npy; done; LC_ALL=C ls d"),
                     "a.npy\na_genes.txt\nb.npy\nb_genes.txt\n");
    output_of("gpuk-pidc m.tsv -q -o - --output-format npy | cmp - d/a.npy");
    output_of("gpuk-pidc m.tsv -q -o /dev/null --dump-mi-path d/a && "
              "gpuk-pidc m.tsv -q -o /dev/null --dump-mi-path - | cmp - d/a_mi.npy");
    expect_refusal(1, "m.tsv --output-format npy -o d/", "Is a directory");
}

Test(outputs, scores_that_cannot_be_printed_are_a_fault) {
    save("truth", "G0 G1\nG0 G2\n");
    const outcome run = shell("gpuk-pidc m.tsv -q --truth truth >/dev/full");
    cr_assert_eq(run.status, 1);
    expect_words(run.err, "cannot write standard output");
}

Test(outputs, summary) {
    const outcome run = shell("gpuk-pidc m.tsv -o e.tsv --verbose --backend cpu");
    cr_assert(run.status == 0 && !*run.out && !strchr(run.err, '\r'));
    const char *parts[] = {
        "8 genes x 120 cells", "on cpu",    "1 gene set aside", ": G5\n", "28 pairs",
        "Top edges",           "discretize"};
    for (int i = 0; i < COUNT(parts); i++) expect_words(run.err, parts[i]);
}

Test(outputs, progress_on_a_terminal) {
    if (shell("script -qec true /dev/null").status != 0) cr_skip_test("script(1) has no terminal");
    expect_words(output_of("script -qec 'gpuk-pidc m.tsv -o e.tsv' /dev/null"), "%\033[K");
    cr_assert_str_empty(output_of("script -qec 'gpuk-pidc m.tsv -o e.tsv -q' /dev/null"));
}

Test(outputs, unwritable_ones_are_found_before_reading) {
    expect_refusal(1, "absent.tsv -o no/e.tsv", "cannot write no/e.tsv: No such file");
    expect_refusal(1, "absent.tsv --report .", "cannot write .: Is a directory");
    expect_refusal(1, "absent.tsv --dump-mi-path m.tsv/x", "Not a directory");
}

Test(outputs, a_fault_leaves_the_older_result) {
    save("e.tsv", "older\n");
    const outcome full = shell("ulimit -f 1; gpuk-pidc m.tsv -o e.tsv");
    cr_assert_eq(full.status, 1);
    expect_words(full.err, "cannot write e.tsv: File too large");
    cr_assert_eq(shell("gpuk-pidc m.tsv -o e.tsv --report /dev/full").status, 1);
    cr_assert_str_eq(output_of("cat e.tsv; ls -A | grep -c gpuk-pidc; true"), "older\n0\n");
}

/* The tool has begun e.tsv by the time that it fills the pipe, which nobody drains. */
Test(outputs, a_signal_leaves_the_older_result) {
    save("e.tsv", "older\n");
    output_of("awk 'NR == 1; NR > 1 {for (k = 0; k < 40; k++) print k $0}' m.tsv >big.tsv; "
              "mkfifo d_mi.npy");
    const int signals[] = {SIGTERM, SIGXCPU, SIGUSR1};
    for (int i = 0; i < COUNT(signals); i++) {
        const outcome run =
            shell("ulimit -c 0; gpuk-pidc big.tsv -o e.tsv --dump-mi-path d & exec 3<d_mi.npy; "
                  "head -c 1 <&3 >first; ls -A | grep -c gpuk-pidc; kill -%d $!; wait $!; echo $?; "
                  "cat e.tsv; ls -A | grep -c gpuk-pidc",
                  signals[i]);
        cr_assert_str_eq(run.out, formatted("1\n%d\nolder\n0\n", 128 + signals[i]));
    }
}

Test(outputs, streams_links_and_modes) {
    const char *want = EDGES("m.tsv");
    cr_assert_str_eq(output_of("gpuk-pidc m.tsv -q -o /dev/stdout | cat"), want);
    cr_assert_str_eq(output_of("mkfifo p; gpuk-pidc m.tsv -q -o p & cat p; wait"), want);
    cr_assert_str_eq(output_of("echo first >log; gpuk-pidc m.tsv -q -o /dev/fd/4 4>>log; cat log"),
                     formatted("first\n%s", want));
    cr_assert_str_eq(output_of("touch real; chmod 640 real; ln -s real link; "
                               "gpuk-pidc m.tsv -q -o link; test -L link && cat real"),
                     want);
    cr_assert_str_eq(
        output_of("mkdir d; ln -s later d/link; gpuk-pidc m.tsv -q -o d/link; cat d/later"), want);
    cr_assert_str_eq(output_of("umask 022; gpuk-pidc m.tsv -q -o new; stat -c %%a real new"),
                     "640\n644\n");
}
