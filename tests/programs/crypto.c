/* OpenSSL's assembly, once through, between the signals that tell the stepper when to look. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/bn.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <signal.h>

enum { CIPHER_COUNT = 3 };

static unsigned char data[640], out[700], key[32];
static EVP_CIPHER_CTX *ciphers[CIPHER_COUNT];
static BIGNUM *factor, *product;
static BN_CTX *scratch;
static BN_MONT_CTX *montgomery;

static void prepare(void)
{
    static const char *const names[] = {"aes-128-gcm", "aes-128-ctr", "chacha20-poly1305"};
    for (int i = 0; i < CIPHER_COUNT; i++) {
        ciphers[i] = EVP_CIPHER_CTX_new();
        EVP_EncryptInit(ciphers[i], EVP_get_cipherbyname(names[i]), key, key);
    }
    BIGNUM *modulus = BN_new();
    BN_set_bit(modulus, 511);
    BN_add_word(modulus, 111);
    factor = BN_dup(modulus);
    BN_sub_word(factor, 5);
    product = BN_dup(factor);
    scratch = BN_CTX_new();
    montgomery = BN_MONT_CTX_new();
    BN_MONT_CTX_set(montgomery, modulus, scratch);
}

static void compute(void)
{
    SHA_CTX sha1 = {0};
    SHA256_CTX sha256 = {0};
    SHA512_CTX sha512 = {0};
    SHA1_Update(&sha1, data, 128);
    SHA256_Update(&sha256, data, 128);
    SHA512_Update(&sha512, data, 256);
    int size;
    for (int i = 0; i < CIPHER_COUNT; i++)
        EVP_EncryptUpdate(ciphers[i], out, &size, data, sizeof data);
    BN_mod_mul_montgomery(product, product, factor, montgomery, scratch);
    BN_mod_mul_montgomery(product, product, product, montgomery, scratch);
}

int main(void)
{
    prepare();
    compute();
    raise(SIGUSR2);
    compute();
    raise(SIGUSR2);
    return 0;
}
